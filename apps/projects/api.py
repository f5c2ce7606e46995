from typing import Any

from django.contrib.auth.password_validation import validate_password
from django.db.models import QuerySet
from rest_framework import mixins, parsers, serializers, viewsets
from rest_framework.request import Request
from rest_framework.settings import api_settings

from apps.core.serializers import StrictModelSerializer
from apps.projects import services
from apps.projects.authentication import PasswordAuthentication
from apps.projects.models import Membership, Project, Token, User
from apps.projects.viewsets import (
    ReadViewSet,
    RestrictedRelatedField,
    RestrictedSerializer,
    UpdateMixin,
    WriteViewSet,
    context_user,
)


class ProjectSerializer(RestrictedSerializer):
    role = serializers.SerializerMethodField(help_text="Your role in the project.")

    class Meta:
        model = Project
        fields = ["id", "name", "description", "role", "created"]

    def get_role(self, project: Project) -> str:
        return context_user(self.context).roles[project.pk]

    def create(self, validated_data: dict[str, Any]) -> Project:
        return services.create_project(user=context_user(self.context), **validated_data)


class ProjectViewSet(WriteViewSet[Project]):
    """Your projects. Whoever creates one owns it; only an empty one can be deleted."""

    queryset = Project.objects.all()
    serializer_class = ProjectSerializer
    filterset_fields = ["name"]
    ordering_fields = ["id", "name"]


class MembershipSerializer(StrictModelSerializer):
    project = RestrictedRelatedField(queryset=Project.objects.all())
    user = serializers.SlugRelatedField(slug_field="username", queryset=User.objects.filter(is_active=True))

    class Meta:
        model = Membership
        fields = ["id", "project", "user", "role"]

    def create(self, validated_data: dict[str, Any]) -> Membership | None:
        member = validated_data.pop("user")
        return services.set_role(user=context_user(self.context), member=member, **validated_data)

    def update(self, instance: Membership, validated_data: dict[str, Any]) -> Membership | None:
        for fixed in ("project", "user"):
            if validated_data.get(fixed, getattr(instance, fixed)) != getattr(instance, fixed):
                raise serializers.ValidationError({fixed: "This cannot change. Add another membership."})
        role = validated_data.get("role", instance.role)
        return self.create({"project": instance.project, "user": instance.user, "role": role})


class MembershipViewSet(WriteViewSet[Membership]):
    """Who has which role in your projects. Owners change them; posting a member again sets their role."""

    queryset = Membership.objects.select_related("user")
    serializer_class = MembershipSerializer
    filterset_fields = ["project", "role"]

    def perform_destroy(self, row: Membership) -> None:
        services.set_role(user=self.user, project=row.project, member=row.user, role=None)


class TokenSerializer(StrictModelSerializer):
    serializer_related_field = RestrictedRelatedField

    days = serializers.IntegerField(
        write_only=True, min_value=1, max_value=services.MAX_TOKEN_DAYS, default=services.DEFAULT_TOKEN_DAYS
    )
    token = serializers.CharField(source="secret", read_only=True, allow_null=True, help_text="Shown only once.")

    class Meta:
        model = Token
        fields = ["id", "name", "project", "read_only", "days", "created", "expiry", "token"]
        read_only_fields = ["expiry"]

    def create(self, validated_data: dict[str, Any]) -> Token:
        return services.issue_token(user=context_user(self.context), **validated_data)


class TokenViewSet(mixins.CreateModelMixin, mixins.ListModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet):
    """Your API tokens. To get the first one, POST with your user name and password as Basic authentication."""

    authentication_classes = [*api_settings.DEFAULT_AUTHENTICATION_CLASSES, PasswordAuthentication]
    parser_classes = [parsers.JSONParser, parsers.FormParser, parsers.MultiPartParser]
    queryset = Token.objects.all()
    serializer_class = TokenSerializer
    lookup_value_regex = r"\d+"
    ordering_fields = ["id", "expiry"]

    def get_queryset(self) -> QuerySet[Token]:
        tokens = super().get_queryset().filter(user=self.request.user.pk)
        # A token sees and revokes only itself: the others may reach further.
        return tokens.filter(pk=self.request.auth.pk) if isinstance(self.request.auth, Token) else tokens


class UserSerializer(StrictModelSerializer):
    password = serializers.CharField(
        write_only=True, required=False, trim_whitespace=False, help_text="Only for a new account."
    )
    successor = serializers.SlugRelatedField(
        slug_field="username",
        queryset=User.objects.filter(is_active=True),
        write_only=True,
        required=False,
        help_text="Becomes an owner of the projects that this user owns alone.",
    )

    class Meta:
        model = User
        fields = [
            "id",
            "username",
            "password",
            "first_name",
            "last_name",
            "email",
            "is_active",
            "successor",
            "is_superuser",
            "last_login",
        ]
        read_only_fields = ["is_superuser", "last_login"]

    def validate_password(self, password: str) -> str:
        if self.instance:  # or a token could take over any account, and outlive its own expiry
            raise serializers.ValidationError("An account's password is changed in the admin.")
        validate_password(password)
        return password

    def create(self, validated_data: dict[str, Any]) -> User:
        validated_data.pop("successor", None)  # a new account owns nothing
        return User.objects.create_user(**validated_data)

    def update(self, instance: User, validated_data: dict[str, Any]) -> User:
        if successor := validated_data.pop("successor", None):
            services.hand_over(user=context_user(self.context), leaving=instance, successor=successor)
        return super().update(instance, validated_data)


class UserViewSet(mixins.CreateModelMixin, UpdateMixin, ReadViewSet):
    """Accounts, for superusers. The audit trail names them, so they are deactivated and never deleted."""

    queryset = User.objects.order_by("pk")
    serializer_class = UserSerializer
    filterset_fields = ["username", "is_active"]
    search_fields = ["username", "last_name", "email"]
    ordering_fields = ["id", "username"]

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        if not self.user.manages_installation:
            self.permission_denied(request, "This needs a superuser, with a token that is not limited to a project.")

    def get_queryset(self) -> QuerySet:
        return User.objects.order_by("pk")

    def get_writable_object(self) -> User:
        return self.get_object()


routes = [
    ("users", UserViewSet),
    ("projects", ProjectViewSet),
    ("memberships", MembershipViewSet),
    ("tokens", TokenViewSet),
]
