"""What the dashboard does in the admin site's place."""

from django.urls import path, re_path
from django.views.generic import RedirectView

from apps.dashboard.views.sign_in import SignIn

urlpatterns = [
    path("login/", SignIn.as_view()),
    re_path("^password_change/", RedirectView.as_view(url="/account/")),
    re_path("^accounts/token/", RedirectView.as_view(url="/tokens/")),
    re_path("^accounts/", RedirectView.as_view(url="/users/")),
]
