import pytest

from graphlemon.domain.errors import Refusal
from graphlemon.settings import load_settings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max-active-lanes = 2", "may mean `max_active_lanes`"),
        ('[sandbox]\nenabled = true\nagent = "codex"', "`agent` belongs above"),
        ('[sandbox]\nhidden = ["secrets"]', "sandbox.hidden: 'secrets' must begin with /"),
        ('lane_repo = "~no-such-user/app"', "unknown user"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_remedy(home, text, cause):
    home.config.write_text(text)
    with pytest.raises(Refusal) as refusal:
        load_settings(home)
    assert str(home.config) in refusal.value.message and cause in refusal.value.message


def test_an_empty_token_is_never_used(home):
    home.token_file.write_text("\n")
    with pytest.raises(Refusal, match="is empty"):
        home.token()
