from collections.abc import Sequence

from django.contrib import admin
from django.urls import URLPattern, URLResolver, include, path
from django.views.generic import RedirectView
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.views import APIView
from rest_framework.viewsets import ViewSetMixin

from apps.analyses import api as analyses
from apps.audit import api as audit
from apps.cases import api as cases
from apps.catalog import api as catalog
from apps.cohorts import api as cohorts
from apps.diagnosis import api as diagnosis
from apps.expression import api as expression
from apps.flow import api as flow
from apps.imports import api as imports
from apps.jobs import api as jobs
from apps.populations import api as populations
from apps.projects import api as projects
from apps.projects import sso


def endpoints(routes: Sequence[tuple[str, type[ViewSetMixin]]]) -> list[URLPattern | URLResolver]:
    """Each app has a router of its own, so a later one can add actions under an earlier one's prefix."""
    router = SimpleRouter()
    for prefix, viewset in routes:
        router.register(prefix, viewset, basename=prefix)
    return router.urls


APIS = [
    projects,
    audit,
    jobs,
    catalog,
    cohorts,
    imports,
    analyses,
    flow,
    populations,
    expression,
    diagnosis,
    cases,
]


class ApiRoot(APIView):
    @extend_schema(operation_id="root", responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """The address of each list, of the reference and of the schema."""
        prefixes = [prefix for api in APIS for prefix, viewset in api.routes if hasattr(viewset, "list")]
        return Response({name: request.build_absolute_uri(f"{name}/") for name in [*prefixes, "docs", "schema"]})


urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("sso/", sso.start, name="sso-start"),
    path("sso/finish/", sso.finish, name="sso-finish"),
    path("admin/", admin.site.urls),
    path("api/v1/", ApiRoot.as_view(), name="api-root"),
    path("api/v1/", include(([url for api in APIS for url in endpoints(api.routes)], "api"))),
    path("api/v1/schema/", SpectacularAPIView.as_view(), name="schema"),
    path("api/v1/docs/", SpectacularSwaggerSplitView.as_view(url_name="schema"), name="api-docs"),
]

handler404 = "cytoplatform.guards.not_found"
handler500 = "cytoplatform.guards.server_error"
