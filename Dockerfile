FROM python:3.11-slim AS build

# "[local]" adds torch and transformers, for a GPU worker.
ARG EXTRAS=""
# Only what .dockerignore lets through. This stage is not part of the image.
COPY . /source
RUN python -m venv /opt/foil \
    && /opt/foil/bin/pip install --no-cache-dir --constraint /source/requirements.txt "/source${EXTRAS}"

FROM python:3.11-slim

COPY --from=build /opt/foil /opt/foil
RUN useradd --create-home foil && install --directory --owner foil --mode 700 /data

USER foil
ENV PATH=/opt/foil/bin:$PATH FOIL_HOME=/data HF_HOME=/data/models
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["foil"]
CMD ["serve", "--host", "0.0.0.0"]
