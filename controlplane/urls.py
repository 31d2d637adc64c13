from django.contrib import admin
from django.urls import include, path

admin.site.site_header = admin.site.site_title = "Mulligan"

urlpatterns = [
    path("", include("apps.api.urls")),
    path("", include("apps.dashboard.urls")),
    path("admin/", include("apps.dashboard.admin.urls")),
    path("admin/", admin.site.urls),
]
