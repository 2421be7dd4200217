import json

from tests.support.command import reach


def test_the_starter_config_works(tmp_path):
    assert reach("init", cwd=tmp_path).returncode == 0
    assert json.loads(reach("call", "weather", '{"city": "Oslo"}', cwd=tmp_path).stdout)["sky"] == "clear"


def test_a_replaced_config_is_private_too(tmp_path):
    (config := tmp_path / "reach.yaml").touch()
    config.chmod(0o644)
    reach("init", "--force", cwd=tmp_path)
    assert config.stat().st_mode & 0o777 == 0o600
