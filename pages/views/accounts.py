"""Signs people in, tells who sent a form, and shows each account its kernels, jobs and tokens."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth import views as auth
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.messages.views import SuccessMessageMixin
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse_lazy
from django.utils import timezone
from django.utils.decorators import method_decorator
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from api.benches.dossier import listed_jobs
from api.http import access
from api.http.clients import client_of
from api.http.errors import ApiError
from api.http.readers import FORM_TOKEN_KEY
from api.models import Account, Scope, Token
from api.submissions.dossier import submission_dossier
from catalog.models import Implementation
from catalog.source import Source
from jobs.models import Job
from mirror.submissions.kernels import project_slug
from pages.rendering import error_page, showing_errors, takes_a_form

SIGN_INS_PER_HOUR = 20
# Each token has a limit on writes of its own, so making them needs one too.
NEW_TOKENS_PER_HOUR = 5
SUBMISSIONS_PER_PAGE = 20


class Login(auth.LoginView):
    template_name = "login.html"

    @method_decorator(showing_errors)
    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        # As the form reads it, or each spelling of one name would have attempts of its own.
        typed = self.get_form().fields["username"].to_python(request.POST.get("username", ""))
        name = str(typed)[:40].encode(errors="replace").hex()
        access.spend(f"sign-in {name} {client_of(request)}", SIGN_INS_PER_HOUR)
        return super().post(request, *args, **kwargs)


class PasswordForm(PasswordChangeForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Django's own is a list, which cannot stand in a paragraph.
        self.fields["new_password1"].help_text = "At least 8 characters, and not a common one."


class PasswordChange(SuccessMessageMixin, auth.PasswordChangeView):  # type: ignore[type-arg]
    template_name = "password.html"
    form_class = PasswordForm
    success_url = reverse_lazy("account")
    success_message = "Your password is changed."


class TokenForm(forms.Form):
    """A token that an account makes for itself has no scope that the account lacks."""

    def __init__(self, request: HttpRequest, account: Account) -> None:
        super().__init__(request.POST if request.method == "POST" else None)
        self.fields["scopes"] = forms.MultipleChoiceField(
            choices=[(scope, scope) for scope in account.held_scopes],
            initial=[Scope.READ, Scope.SUBMIT],
            widget=forms.CheckboxSelectMultiple,
            error_messages={
                "required": "Tick at least one.",
                "invalid_choice": "Your account lacks the scope %(value)s.",
            },
        )


@never_cache
@login_required
@takes_a_form
def account_page(request: HttpRequest) -> HttpResponse:
    account = request.user
    assert isinstance(account, Account)
    form = TokenForm(request, account)
    if form.is_valid():
        access.spend(f"new tokens {account.pk}", NEW_TOKENS_PER_HOUR)
        token = Token(account=account, scopes=sorted(set(form.cleaned_data["scopes"])))
        messages.success(request, access.issue(token), extra_tags="secret")
        return redirect("account")
    own = Implementation.objects.filter(project__slug=project_slug(account.name))
    newest_first = own.select_related("operation", "terms").order_by("-pk")
    page = Paginator(newest_first, SUBMISSIONS_PER_PAGE).get_page(request.GET.get("page"))
    asked = Job.objects.filter(requester=account.name).order_by("-created_at")
    jobs = [*asked.unfinished(), *asked.exclude(finished_at=None)[:SUBMISSIONS_PER_PAGE]]
    context = {
        "form": form,
        "page": page,
        "submissions": [submission_dossier(Source.of(kernel)) for kernel in page],
        "jobs": listed_jobs(jobs),
        "tokens": Token.live().filter(account=account).order_by("pk"),
    }
    return render(request, "account.html", context, status=400 if form.errors else 200)


@require_POST
def revoke_token(request: HttpRequest, prefix: str) -> HttpResponse:
    own = Token.live().filter(account=request.user.pk or 0, prefix=prefix)
    if own.update(revoked_at=timezone.now()):
        messages.success(request, f"The token {prefix}… is revoked.")
    return redirect("account")


def writer(request: HttpRequest, scope: Scope) -> Account:
    if secret := request.POST.get("token"):
        token = access.token_for(secret, scope)
        request.session.cycle_key()
        request.session[FORM_TOKEN_KEY] = token.pk
        return token.account
    if isinstance(request.user, Account):
        return access.admit(request.user, scope)
    raise ApiError(403, "UNAUTHENTICATED", "Give a token, or sign in.")


def forged(request: HttpRequest, reason: str = "") -> HttpResponse:
    detail = "The form has expired, or came from another site. Load it again, with cookies allowed."
    return error_page(ApiError(403, "FORM_EXPIRED", detail), request)


urlpatterns = [
    path("login", Login.as_view(), name="login"),
    path("logout", auth.LogoutView.as_view(), name="logout"),
    path("account", account_page, name="account"),
    path("account/password", PasswordChange.as_view(), name="password"),
    path("account/tokens/<slug:prefix>/revoke", revoke_token, name="revoke-token"),
]
