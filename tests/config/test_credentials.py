import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr.config.compose import compose
from azr.config.credentials import refuse_secrets
from azr.config.schema import Config, EvalCommandConfig
from azr.errors import UserError

SECRET = "hunter2hunter2"
NAMES = """
    github_token openai_key together_key OPENAI_API_KEY wandbKey apikey api-key api_key_2 key token
    db_password aws_secret_access_key client_secret authorization credentials
""".split()  # noqa: SIM905


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, SECRET) for name in NAMES),
        ("judge", f"https://me:{SECRET}@127.0.0.1/v1"),
        ("repo", f"https://{SECRET}@127.0.0.1/me/repo.git"),
        ("db", f"postgresql://me:a/{SECRET}@127.0.0.1:5432/db"),
        ("db", f"redis://:{SECRET}@127.0.0.1"),
        ("proxy", f"me:{SECRET}@127.0.0.1:3128"),
        ("db", f"host=127.0.0.1 password={SECRET}"),
        ("judge", f"http://127.0.0.1/v1?model=a&token={SECRET}"),
        ("blob", f"http://127.0.0.1/a?X-Amz-Signature={SECRET}"),
        ("headers", f'{{"Authorization": "{SECRET}"}}'),
        ("judge", f"sk-{SECRET}{SECRET}"),
    ],
)
def test_a_secret_is_refused_and_not_shown(name, value):
    with pytest.raises(UserError, match=f"options.{name}.*environment variable") as caught:
        refuse_secrets("options", {name: value}, names_are_settings=True)
    assert SECRET not in str(caught.value)


def test_what_only_resembles_a_secret_is_taken():
    options = {"sort_key": "length", "answer_key": "gold", "stop_token": "<end>", "key": "3"}
    options |= {"max_tokens": "64", "monkey": "yes", "api_key_file": "~/key", "use_auth": "true"}
    options |= {"url": "http://127.0.0.1:80/@me?page=2", "mail": "me@example.org"}
    options |= {"prompt": "sorted(x, key=len)", "folder": "runs/task-with-a-very-long-name-2"}
    refuse_secrets("options", options, names_are_settings=True)


@given(st.text("aZ9-._~%!$", min_size=1), st.text("aZ9-._~%!$:@", min_size=1))
def test_any_password_in_a_url_is_refused(user, password):
    with pytest.raises(UserError, match="in a URL"):
        refuse_secrets("a", [f"s3://{user}:{password}@127.0.0.1/b"], names_are_settings=True)


@pytest.mark.parametrize(
    ("schema", "override"),
    [
        (Config, f"sandbox.urls=http://127.0.0.1:9/?t={SECRET}"),
        (Config, f"dataset.path=https://me:{SECRET}@127.0.0.1/rows"),
        (Config, f"dataset.gym.maze.github_token={SECRET}"),
        (Config, "run.steps=${oc.env:OPENAI_API_KEY}"),
        (Config, "options.judge=${oc.env:UNREMARKABLE}"),
        (Config, f"track.name=from-the-shell-{SECRET}-x"),
        (EvalCommandConfig, "model.name=${oc.env:OPENAI_API_KEY}"),
    ],
)
def test_no_key_takes_a_secret(monkeypatch, schema, override):
    monkeypatch.setenv("OPENAI_API_KEY", f"{SECRET}-x")
    monkeypatch.setenv("UNREMARKABLE", SECRET)
    with pytest.raises(UserError, match=r"environment variable|credentials") as caught:
        compose(schema, [override])
    assert SECRET not in str(caught.value)


def test_a_path_may_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("SCRATCH", "/scratch")
    assert compose(Config, ["run.dir=${oc.env:SCRATCH}/run"]).run.dir == "/scratch/run"
