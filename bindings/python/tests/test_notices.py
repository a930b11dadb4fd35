from pathlib import Path

import fanwire
from fanwire import Node


def test_a_notices_kind_is_its_name_in_snake_case(tmp_path: Path) -> None:
    key = tmp_path / "key"
    fanwire.generate_key(key)
    key.chmod(0o644)
    with Node(key_file=key, receive_buffer="1GiB") as node:
        node.subscribe("robot.>")
        kinds = {notice.kind for notice in node.notices()}
    assert kinds == {"key_file_exposed", "receive_buffer_capped", "foreign_wildcard"}
