"""The product's settings, cut off from the developer's own data and variables."""

import atexit
import os
import shutil
import tempfile

from tests.support.backends import ON_POSTGRES

for _name in [name for name in os.environ if name.startswith("SCHEDVIZ_") and not name.startswith("SCHEDVIZ_TEST_")]:
    del os.environ[_name]
_folder = tempfile.mkdtemp(prefix="schedviz-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)
os.environ["SCHEDVIZ_DATA_DIR"] = _folder
os.environ["KUBECONFIG"] = f"{_folder}/no-kubeconfig"  # a test that forgets its own must not reach a real cluster
os.environ.pop("KUBERNETES_SERVICE_HOST", None)

from schedviz.settings import *  # noqa: E402, F403
from schedviz.settings import DATABASES  # noqa: E402

if ON_POSTGRES:  # conftest.py starts the server and fills in its port
    DATABASES["default"] = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "USER": "schedviz"}
else:  # a file, so that threads and live_server share it as they do in production
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
