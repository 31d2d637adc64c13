from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path, re_path
from django.views.generic import RedirectView

from apps.dashboard.views import access, apps, failures, job, jobs, overview, policies, queues, retries, workers

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("favicon.ico", RedirectView.as_view(url="/static/icon.svg")),
    path("login/", LoginView.as_view(template_name="login.html", redirect_authenticated_user=True), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("jobs/", jobs.job_list, name="jobs"),
    re_path(r"^jobs/(?P<job_id>[0-9]{1,18})/$", job.job_page, name="job"),
    re_path(r"^jobs/(?P<job_id>[0-9]{1,18})/(?P<action>cancel|retry|run-now|rescale)/$", job.act, name="job-action"),
    path("failures/", failures.failure_list, name="failures"),
    re_path(r"^failures/(?P<cause_id>[0-9]{1,18})/retry/$", failures.retry, name="failure-retry"),
    path("retries/", retries.retry_history, name="retries"),
    path("retries.csv", retries.export, name="retries-export"),
    path("jobs/actions/", jobs.act, name="jobs-action"),
    path("apps/", apps.app_list, name="apps"),
    path("apps/new/", apps.edit, name="app-new"),
    path("apps/<str:name>/edit/", apps.edit, name="app"),
    path("apps/<str:name>/submit/", apps.submit, name="app-submit"),
    path("tokens/", access.tokens, name="tokens"),
    re_path(r"^tokens/(?P<token_id>[0-9]{1,18})/revoke/$", access.revoke, name="token-revoke"),
    path("audit/", access.audit, name="audit"),
    path("queues/new/", queues.edit, name="queue-new"),
    path("queues/<str:name>/edit/", queues.edit, name="queue"),
    path("queues/", queues.queue_list, name="queues"),
    re_path(r"^queues/(?P<name>[^/]+)/(?P<action>pause|resume|close-breaker)/$", queues.act, name="queue-action"),
    path("workers/", workers.worker_list, name="workers"),
    re_path(r"^workers/(?P<name>[^/]+)/(?P<action>drain|resume|unquarantine)/$", workers.act, name="worker-action"),
    path("policies/", policies.policy_list, name="policies"),
    path("policies/<str:scope>/", policies.edit, name="policy"),
    path("policies/<str:scope>/effect/", policies.effect, name="policy-effect"),
    path("policies/<str:scope>/rollback/", policies.roll_back, name="policy-rollback"),
]
