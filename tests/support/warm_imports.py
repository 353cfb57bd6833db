"""What the fork server imports once, so that no `foil` process forked from it has to.

Nothing here may read Django's settings or the environment, which differ from process to process.
"""

import gc
import importlib
import pkgutil

_LIBRARIES = """
    aiohttp celery.app.base celery.bin.celery celery.worker.worker chardet cryptography.fernet
    django.contrib.auth.hashers django.core.handlers.wsgi django.core.management
    django.db.migrations.executor django.db.models django.forms django.template.loader filelock
    genai_prices.data httpcore2 huggingface_hub kombu.transport.redis latex2mathml.converter
    markdown_it matplotlib.backends.backend_agg matplotlib.backends.backend_pdf
    matplotlib.backends.backend_svg matplotlib.figure openai openai.resources.batches
    openai.resources.files pandas psycopg pyarrow.parquet rich.progress scipy.optimize scipy.stats
    sklearn.feature_extraction.text sklearn.linear_model sklearn.model_selection
    statsmodels.stats.multitest truststore uvicorn
"""
_PACKAGES_WITHOUT_DJANGO = """
    generation.studyfile persona_core.tables persona_core.text persona_measures persona_stats
"""

gc.disable()
for library in _LIBRARIES.split():
    importlib.import_module(library)
for name in _PACKAGES_WITHOUT_DJANGO.split():
    package = importlib.import_module(name)
    for module in pkgutil.walk_packages(package.__path__, f"{name}."):
        importlib.import_module(module.name)
# A forked process would otherwise copy all of this memory, by looking through it for garbage.
gc.freeze()
gc.enable()
