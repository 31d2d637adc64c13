from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path, re_path
from django.views.generic import RedirectView

from apps.dashboard.views import failures, job, jobs, policies, queues, workers

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="jobs")),
    path("favicon.ico", RedirectView.as_view(url="/static/icon.svg")),
    path("login/", LoginView.as_view(template_name="login.html", redirect_authenticated_user=True), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("jobs/", jobs.job_list, name="jobs"),
    re_path(r"^jobs/(?P<job_id>[0-9]{1,18})/$", job.job_page, name="job"),
    re_path(r"^jobs/(?P<job_id>[0-9]{1,18})/(?P<action>cancel|retry|run-now|rescale)/$", job.act, name="job-action"),
    path("failures/", failures.failure_list, name="failures"),
    re_path(r"^failures/(?P<cause_id>[0-9]{1,18})/retry/$", failures.retry, name="failure-retry"),
    path("retries/", failures.retry_statistics, name="retries"),
    path("queues/", queues.queue_list, name="queues"),
    re_path(r"^queues/(?P<name>[^/]+)/(?P<action>pause|resume|close-breaker)/$", queues.act, name="queue-action"),
    path("workers/", workers.worker_list, name="workers"),
    re_path(r"^workers/(?P<name>[^/]+)/(?P<action>drain|resume|unquarantine)/$", workers.act, name="worker-action"),
    path("policies/", policies.policy_list, name="policies"),
    path("policies/<str:scope>/", policies.edit, name="policy"),
    path("policies/<str:scope>/effect/", policies.effect, name="policy-effect"),
    path("policies/<str:scope>/rollback/", policies.roll_back, name="policy-rollback"),
]
