"""The command line, the HOLDFAST_* variables and the configuration file."""

import re
import subprocess

import pytest

from harness import BINARY, PATIENCE_S

pytestmark = pytest.mark.holdfast_only


@pytest.fixture
def holdfast(tmp_path):
    """Runs a command that ends by itself, with only the given variables."""

    def run(*arguments, **variables):
        return subprocess.run(
            [BINARY, *arguments],
            cwd=tmp_path,
            env=variables,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )

    return run


def product_of(broker):
    return broker.connect()._impl.server_properties["product"]


def test_version_and_help(holdfast):
    assert re.fullmatch(r"holdfast \d+\.\d+\.\d+\n", holdfast("--version").stdout)
    for result in (holdfast("--help"), holdfast("serve", "--help")):
        assert result.returncode == 0
        assert re.search(r"--amqp-port PORT .*\(default: 5672\)", result.stdout)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Usage: holdfast"),
        ("sreve", "unknown command 'sreve'"),
        ("serve --prot 1", "unknown option '--prot'"),
        ("serve somewhere", "unknown option 'somewhere'"),
        ("serve --data-dir", "--data-dir needs a value"),
        ("serve --data-dir --bind ::1", "--data-dir needs a value"),
        ("serve --amqp-port=65536", "--amqp-port must be a port from 1 to 65535, or off"),
        ("serve --http-port -1", "--http-port must be a port"),
        ("serve --bind 127.0.0.1:5672", "without a port"),
        ("serve --disk-reserve 1.5GB", "must be a whole number with a unit"),
        ("serve --disk-reserve 99999999999TB", "is too large"),
        ("serve --kafka-port 9092", "--kafka-port must be off"),
        ("serve --rocketmq-port 9876", "--rocketmq-port must be off"),
        ("serve --node-id 1", "also needs --peers --cluster-secret-file"),
        ("serve --config absent.ini", "cannot read absent.ini: No such file"),
        ("serve --config .", "cannot read .: Is a directory"),
    ],
)
def test_a_bad_command_line_is_refused_before_anything_is_made(
    holdfast, tmp_path, arguments, cause
):
    result = holdfast(*arguments.split())
    assert result.returncode == 2
    assert cause in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_bad_variable_is_refused_by_name(holdfast):
    result = holdfast("serve", HOLDFAST_AMQP_PORT="many")
    assert result.returncode == 2
    assert "HOLDFAST_AMQP_PORT must be a port" in result.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"# ports\n\namqp-prot = 1\n", ":3: unknown setting 'amqp-prot'"),
        (b"product = a\namqp-port = 56 72\n", ":2: amqp-port must be a port"),
        (b"product\nnonsense = 1\n", ":1: expected NAME = VALUE"),
        (b"product =\n", ":1: product needs a value"),
        (b"product = a\nPRODUCT = b\n", ":2: PRODUCT is set twice"),
        (b"[kafka]\nproduct = a\n", ":2: 'product' is in the unknown section [kafka]"),
        (b'product = "a\n', ':1: the value "a must end at its closing quote'),
        (b"config = other.ini\n", ":1: one configuration file cannot name another"),
        (b"data-dir = ~/data\n", ":1: data-dir must be spelled out"),
        (b"\ndata-dir = " + b"x" * 5000, ":2: longer than"),
        (b"# old Mac\rproduct = a\r", ":1: lines must end with LF or CRLF"),
        ("product = a\n".encode("utf-16"), ":1: not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_naming_the_line(holdfast, tmp_path, text, cause):
    (tmp_path / "holdfast.ini").write_bytes(text)
    result = holdfast("serve", "--config", "holdfast.ini")
    assert result.returncode == 2
    assert "holdfast.ini" + cause in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "product=my#1 broker",
        "\ufeff[Holdfast]\r\nKafka_Port = OFF\r\n\tPRODUCT  =  my#1 broker  \r\n",
        f"# {'long ' * 100}\nproduct = my#1 broker # why\n",
        'product = "my#1 broker" ; why\n',
        "product\xa0=\xa0my#1\xa0broker\n",
    ],
    ids=["bare", "windows", "comments", "quotes", "no-break spaces"],
)
def test_a_file_is_read_as_people_write_it(make_broker, tmp_path, text):
    config = tmp_path / "holdfast.ini"
    config.write_bytes(text.encode())
    assert product_of(make_broker(arguments=["--config", config]).start()) == "my#1 broker"


def test_flags_beat_variables_which_beat_the_file(make_broker, tmp_path):
    config = tmp_path / "holdfast.ini"
    config.write_text("product = file\n")
    broker = make_broker().start()
    assert product_of(broker) == "holdfast"
    broker.environment["HOLDFAST_CONFIG"] = str(config)
    assert product_of(broker.restart(kill=True)) == "file"
    broker.environment["HOLDFAST_PRODUCT"] = "variable"
    assert product_of(broker.restart(kill=True)) == "variable"
    broker.arguments = ["--product", "flag"]
    assert product_of(broker.restart(kill=True)) == "flag"


def test_an_unknown_variable_gets_a_warning(make_broker):
    broker = make_broker(environment={"HOLDFAST_DATADIR": "elsewhere"}).start()
    assert "warning: ignoring HOLDFAST_DATADIR" in broker.stderr()


@pytest.mark.parametrize(("size", "in_bytes"), [("3MB", 3_000_000), ("2 mib", 2 << 20)])
def test_disk_reserve_takes_units(make_broker, size, in_bytes):
    broker = make_broker(arguments=["--disk-reserve", size]).start()
    assert f"disk reserve {in_bytes} bytes" in broker.stderr()
