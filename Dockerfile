FROM python:3.11-slim

# "[local]" adds torch and transformers, for a GPU worker.
ARG EXTRAS=""
COPY . /source
RUN pip install --no-cache-dir --constraint /source/requirements.txt "/source${EXTRAS}" \
    && rm -r /source \
    && useradd --create-home foil \
    && install --directory --owner foil /data

USER foil
ENV FOIL_HOME=/data HF_HOME=/data/models
EXPOSE 8000
ENTRYPOINT ["foil"]
CMD ["serve", "--host", "0.0.0.0"]
