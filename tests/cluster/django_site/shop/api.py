from importlib import import_module

import django

package = "django_tasks" if django.VERSION < (6,) else "django.tasks"
task, backend = import_module(package).task, import_module(package).default_task_backend
signals, exceptions = import_module(f"{package}.signals"), import_module(f"{package}.exceptions")
