from collections.abc import Sequence
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group
from django.db.models import ForeignKey, QuerySet
from django.forms import BaseInlineFormSet, ModelForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold import forms as unfold_forms
from unfold import widgets
from unfold.admin import ModelAdmin

from apps.projects import services
from apps.projects.models import Membership, Project, Token, User
from apps.projects.pages import RestrictedAdmin, RestrictedInline
from apps.projects.requests import UserRequest

admin.site.unregister(Group)


class UserForm(unfold_forms.UserChangeForm):
    successor = forms.ModelChoiceField(
        User.objects.filter(is_active=True),
        required=False,
        widget=widgets.UnfoldAdminSelectWidget,
        help_text="Becomes an owner of the projects that this user owns alone.",
    )


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin, ModelAdmin):
    form = UserForm
    add_form = unfold_forms.UserCreationForm
    change_password_form = unfold_forms.AdminPasswordChangeForm
    list_display = ["username", "email", "is_active", "is_superuser", "last_login"]
    list_filter = ["is_active", "is_superuser"]
    fieldsets = [
        (
            None,
            {
                "fields": [
                    "username",
                    "password",
                    "first_name",
                    "last_name",
                    "email",
                    "is_active",
                    "successor",
                    "is_superuser",
                    "sso_subject",
                ]
            },
        )
    ]

    def save_model(self, request: HttpRequest, obj: User, form: ModelForm, change: bool) -> None:
        if successor := form.cleaned_data.get("successor"):
            assert isinstance(request.user, User)
            services.hand_over(user=request.user, leaving=obj, successor=successor)
        obj.save()

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return False  # the audit trail names them; they are deactivated instead


class MemberForm(forms.ModelForm):
    # Typed, not picked: an owner has no need to see every account of the institution.
    user = forms.ModelChoiceField(
        User.objects.filter(is_active=True),
        to_field_name="username",
        widget=widgets.UnfoldAdminTextInputWidget,
        label="User name",
        error_messages={"invalid_choice": "There is no active user of this name."},
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["user"] = self.instance.user
            self.fields["user"].disabled = True
            self.fields["user"].queryset = User.objects.all()  # type: ignore[attr-defined]  # they may be inactive by now


class MemberInline(RestrictedInline):
    model = Membership
    form = MemberForm
    readonly_fields = ["user_name"]
    verbose_name = "member"
    hide_title = True

    def get_queryset(self, request: UserRequest) -> QuerySet[Membership]:
        return super().get_queryset(request).select_related("user")

    def get_fields(self, request: UserRequest, obj: Project | None = None) -> list[str]:
        """Read-only, `user` would be a link to a page that only superusers can open."""
        return ["user" if self.has_change_permission(request, obj) else "user_name", "role"]

    def user_name(self, membership: Membership) -> str:
        return membership.user.username


@admin.register(Project)
class ProjectAdmin(RestrictedAdmin[Project]):
    list_display = ["name", "description", "created"]
    search_fields = ["name"]
    inlines = [MemberInline]
    empty_hint = "Add a project, or ask a project's owner to make you a member."

    def has_view_permission(self, request: UserRequest, obj: Project | None = None) -> bool:
        return super().has_view_permission(request, obj) if obj else request.user.is_active

    def has_add_permission(self, request: UserRequest, obj: Project | None = None) -> bool:
        return request.user.is_active

    def get_inlines(self, request: UserRequest, obj: Project | None) -> Sequence[type[RestrictedInline]]:
        return self.inlines if obj else []

    def save_model(self, request: UserRequest, obj: Project, form: ModelForm, change: bool) -> None:
        if change:
            super().save_model(request, obj, form, change)
        else:
            obj.pk = services.create_project(user=request.user, name=obj.name, description=obj.description).pk

    def response_post_save_add(self, request: UserRequest, obj: Project) -> HttpResponse:
        return redirect(obj)  # where its members are added

    def save_formset(self, request: UserRequest, form: ModelForm, formset: BaseInlineFormSet, change: bool) -> None:
        changes = [(member.user, member.role) for member in formset.save(commit=False)]
        changes += [(member.user, None) for member in formset.deleted_objects]
        # New owners first, so that handing a project over never leaves it without one.
        for member, role in sorted(changes, key=lambda change: change[1] != "owner"):
            services.set_role(user=request.user, project=form.instance, member=member, role=role)


class TokenForm(forms.ModelForm):
    days = forms.IntegerField(
        label="Valid for (days)",
        min_value=1,
        max_value=services.MAX_TOKEN_DAYS,
        initial=services.DEFAULT_TOKEN_DAYS,
        widget=widgets.UnfoldAdminIntegerFieldWidget,
    )


@admin.register(Token)
class TokenAdmin(ModelAdmin):
    form = TokenForm
    list_display = ["name", "project", "read_only", "created", "expiry"]
    list_select_related = ["project"]
    change_list_template = RestrictedAdmin.change_list_template
    empty_hint = "Add a token to call the API from a script. Deleting a token revokes it."

    def get_queryset(self, request: UserRequest) -> QuerySet[Token]:
        return super().get_queryset(request).filter(user=request.user)

    def get_fields(self, request: UserRequest, obj: Token | None = None) -> list[str]:
        return ["name", "project", "read_only", "expiry" if obj else "days"]

    def get_field_queryset(self, db: str | None, db_field: ForeignKey, request: UserRequest) -> QuerySet[Project]:
        return Project.objects.restrict(request.user)

    def has_view_permission(self, request: UserRequest, obj: Token | None = None) -> bool:
        return request.user.is_active

    has_add_permission = has_delete_permission = has_view_permission

    def has_change_permission(self, request: UserRequest, obj: Token | None = None) -> bool:
        return False

    def save_model(self, request: UserRequest, obj: Token, form: ModelForm, change: bool) -> None:
        token = services.issue_token(user=request.user, **form.cleaned_data)
        obj.pk = token.pk
        messages.warning(request, f"Copy the token now; it is not shown again: {token.secret}")
