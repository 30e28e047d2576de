"""A cluster's settings, its HTTP API, `holdfast cluster` and `scripts/run --cluster`."""

import contextlib
import json
import os
import random
import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pika
import pytest

import api
from cluster import holdfast, peers_of
from harness import BINARY, HOST, PATIENCE_S, REPOSITORY, Endpoint, eventually
from steps import declare_queue

pytestmark = pytest.mark.holdfast_only

POLICY = api.path("policies", "/", "mirrors")


def succeeds(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def fails(result, status, cause):
    assert result.returncode == status, result.stdout + result.stderr
    assert cause in result.stderr


def put_policy(node, definition):
    return api.call(node, "PUT", POLICY, {"pattern": "", "definition": definition})


# ---- Settings ----


@pytest.mark.parametrize(
    ("node_id", "peers", "cause"),
    [
        ("0", "1=127.0.0.1:1", "from 1 to 65535"),
        ("65536", "1=127.0.0.1:1", "from 1 to 65535"),
        ("2", "1=127.0.0.1:1", "must name this node too, as 2=HOST:PORT"),
        ("1", "127.0.0.1:1", "ID=HOST:PORT"),
        ("1", "1=127.0.0.1:1,,2=127.0.0.1:2", "ID=HOST:PORT"),
        ("1", "1=127.0.0.1:1,65536=127.0.0.1:2", "an id from 1 to 65535"),
        ("1", "1=127.0.0.1:1,1=127.0.0.1:2", "one id twice"),
        ("1", "1=localhost:1,2=LOCALHOST:1", "one address twice"),
        ("1", "1=127.0.0.1:1 2=127.0.0.1:2", "a comma between"),
        ("1", "1=127.0.0.1", "must be HOST:PORT"),
        ("1", "1=", "must be HOST:PORT"),
        ("1", "1=[::1]", "must be HOST:PORT"),
        ("1", "1=127.0.0.1:65536", "a port from 1 to 65535"),
        ("1", "1=::1:7", "IPv6 address in brackets"),
        ("1", "1=127.0.0.256:1", "invalid IP address"),
        ("1", "1=local host:1", "invalid host name"),
        ("1", "1=0.0.0.0:1", "must name one machine"),
        ("1", ",".join(f"{n}=127.0.0.1:{n}" for n in range(1, 11)), "at most 9 nodes"),
    ],
)
def test_bad_ids_and_peers_are_refused(tmp_path, node_id, peers, cause):
    flags = ["--node-id", node_id, "--peers", peers, "--cluster-secret-file", tmp_path / "none"]
    fails(holdfast("serve", "--data-dir", tmp_path / "data", *flags), 2, cause)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"\xef\xbb\xbf \r\n", "is empty"), (b"x" * 4097, "longer than")],
    ids=["missing", "empty", "long"],
)
def test_a_bad_secret_file_is_refused(tmp_path, content, cause):
    secret = tmp_path / "secret"
    if content is not None:
        secret.write_bytes(content)
    flags = ["--node-id", 1, "--peers", "1=127.0.0.1:1", "--cluster-secret-file", secret]
    fails(holdfast("serve", "--data-dir", tmp_path / "data", *flags), 2, cause)


def test_flags_variables_and_a_windows_file_make_one_cluster(make_cluster, tmp_path):
    cluster = make_cluster()
    cluster.secret_file.write_text("open sesame")
    windows = tmp_path / "windows"
    windows.write_bytes(b"\xef\xbb\xbf  open sesame\r\n")
    windows.chmod(0o644)
    for node in cluster.nodes:
        node.address = f"localhost:{node.cluster_port}"
    peers = peers_of(cluster.nodes)
    cluster[1].belongs(peers, cluster.secret_file)
    cluster[2].stands_alone().environment |= {
        "HOLDFAST_NODE_ID": "2",
        "HOLDFAST_PEERS": peers.replace(",", " , ").replace("=", " = "),
        "HOLDFAST_CLUSTER_SECRET_FILE": str(cluster.secret_file),
    }
    config = tmp_path / "holdfast.ini"
    config.write_text(f"node_id = 3\r\npeers = {peers}\r\ncluster-secret-file = {windows}\r\n")
    cluster[3].stands_alone().arguments += ["--config", config]
    cluster.start()
    assert "short enough to guess" in cluster[1].stderr()
    assert "readable by others" not in cluster[1].stderr()
    assert "readable by others" in cluster[3].stderr()
    assert "sesame" not in cluster.logs()


def test_peers_get_in_when_clients_have_used_up_the_descriptors(make_cluster):
    cluster = make_cluster(0)
    leader = cluster.new_node(prefix=["prlimit", "--nofile=160"])
    follower, returning = cluster.new_node(), cluster.new_node()
    for node in cluster.nodes:
        node.belongs(peers_of(cluster.nodes), cluster.secret_file)
    cluster.start().make_leader(leader)
    returning.kill()
    for _ in range(120):
        with contextlib.suppress(pika.exceptions.AMQPError):
            follower.connect()
    assert "not accepting tunnelled clients: too many connections" in leader.stderr()
    returning.start()
    eventually(lambda: returning.members()[leader.id]["connected"], "the leader to let it in")
    follower.disconnect()


# ---- HTTP ----


def test_a_follower_checks_a_request_and_the_leader_answers_it(cluster):
    leader, follower = cluster.leader(), cluster.follower()
    name = "a/b ü%"
    leader.channel().queue_declare(name, durable=True)
    assert api.queue_info(follower, name) == api.queue_info(leader, name)
    assert put_policy(follower, {"max-length": 1}) == (201, None)
    assert api.queue_info(follower, name)["policy"] == "mirrors"
    assert put_policy(follower, {"x": 1}) == put_policy(leader, {"x": 1})
    assert api.call(follower, "GET", api.path("queues", "other", name))[0] == 404
    assert api.request(follower, "HEAD", POLICY)[::2] == (200, b"")
    assert api.request(follower, "DELETE", POLICY, headers={})[0] == 401
    foreign = api.GUEST | {"Origin": "http://example.test"}
    assert api.request(follower, "DELETE", POLICY, headers=foreign)[0] == 403
    assert api.call(follower, "DELETE", POLICY) == (204, None)


def test_a_request_that_waits_on_a_lost_leader_gets_503(cluster):
    leader, follower = cluster.leader(), cluster.follower()
    leader.pause()
    status, answer = put_policy(follower, {"max-length": 1})
    assert status == 503, answer


def test_each_node_has_its_own_metrics(cluster):
    leader = cluster.leader()
    for node in cluster.nodes:
        metrics = node.metrics()
        assert metrics["holdfast_cluster_leader"] == (node is leader)
        assert metrics["holdfast_cluster_members_connected"] == 3
        assert metrics["holdfast_cluster_term"] == node.status()["term"]


def test_bad_changes_of_members_are_refused(cluster):
    follower = cluster.follower()
    members, transfer = "/api/cluster/members/", "/api/cluster/transfer-leader"
    for method, target, body, status in [
        ("PUT", members + "0", {"address": f"{HOST}:1"}, 400),
        ("PUT", members + "65540", {"address": f"{HOST}:1"}, 400),
        ("PUT", members + "4", {}, 400),
        ("PUT", members + "4", {"address": HOST}, 400),
        ("PUT", members + "4", {"address": follower.address}, 400),
        ("PUT", members + "1", {"address": f"{HOST}:1"}, 400),
        ("DELETE", members + "4", None, 404),
        ("DELETE", members + str(cluster.leader().id), None, 400),
        ("POST", transfer, {"id": 4}, 400),
        ("POST", transfer, {"node": follower.id}, 400),
    ]:
        api.expect({status}, follower, method, target, body)
    assert set(follower.members()) == {1, 2, 3}


@pytest.mark.parametrize("size", [1, 3])
def test_replicas_are_accepted_up_to_the_number_of_members(make_broker, make_cluster, size):
    node = make_broker().start() if size == 1 else make_cluster().start().follower()

    def wishes(count):
        yield {"ha-mode": "exactly", "ha-params": count, "ha-sync-batch-size": 100}
        yield {"ha-mode": "nodes", "ha-params": [f"rabbit@{n}" for n in range(count)]}
        yield {"target-group-size": count}

    everywhere = {"ha-mode": "all", "ha-sync-mode": "automatic", "ha-promote-on-failure": "always"}
    for definition in (everywhere, *wishes(size)):
        assert put_policy(node, definition)[0] in (201, 204)
        assert api.call(node, "GET", POLICY)[1]["definition"] == definition
    for definition in wishes(size + 1):
        status, answer = put_policy(node, definition)
        assert status == 400
        assert f"asks for {size + 1} replicas, but the cluster has {size}" in answer["reason"]
    for kind, argument in ("quorum", "quorum-initial-group"), ("stream", "initial-cluster"):
        declare_queue(node.channel(), arguments={"x-queue-type": kind, f"x-{argument}-size": 5})


# ---- holdfast cluster ----


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "name a command"),
        ("stats", "unknown command 'stats'"),
        ("status 1", "unexpected argument '1'"),
        ("status --verbose", "unknown option '--verbose'"),
        ("status --url", "--url needs a value"),
        ("status --url https://127.0.0.1:1", "must be http://HOST:PORT"),
        ("status --timeout 0", "--timeout must be"),
        ("add", "add needs ID=HOST:PORT"),
        ("add 4", "ID=HOST:PORT"),
        ("remove one", "from 1 to 65535"),
        ("remove 1 --no-wait", "remove takes no --no-wait"),
        ("recover --accept-data-loss", "needs --data-dir"),
        ("recover --data-dir absent", "add --accept-data-loss"),
    ],
)
def test_a_bad_command_is_refused(words, cause):
    fails(holdfast("cluster", *words.split()), 2, cause)


def test_commands_say_what_is_wrong_with_the_node_they_ask(own_broker):
    url = f"http://{HOST}:{own_broker.http_port}/"
    assert "transfer-leader [ID]" in succeeds(holdfast("cluster", "--help"))
    assert "A single node" in succeeds(holdfast("cluster", "status", "--url", url))
    fails(holdfast("cluster", "remove", 1, "--url", url), 1, "this is a single node")
    fails(holdfast("cluster", "status", "--url", url, "--password", "x"), 1, "login was refused")
    wrong_port = f"{HOST}:{own_broker.amqp_port}"
    fails(holdfast("cluster", "status", "--url", wrong_port), 1, "does not speak HTTP")
    recover = ["cluster", "recover", "--data-dir", own_broker.data_dir, "--accept-data-loss"]
    assert holdfast(*recover).returncode == 1
    own_broker.stop()
    fails(holdfast(*recover), 1, "member")
    fails(holdfast("cluster", "status", "--url", url), 1, "Connection refused")


def test_status_shows_the_members_and_fails_in_a_minority(cluster):
    leader, (asked, other) = cluster.leader(), cluster.followers()
    table = succeeds(asked.command("status"))
    assert re.search(rf"^{leader.id} +{leader.address} +leader +up +\d+$", table, re.M)
    assert re.search(rf"^{other.id} +{other.address} +voter +up +\d+$", table, re.M)
    assert json.loads(succeeds(asked.command("status", "--json")))["leader_id"] == leader.id

    leader.kill()
    other.kill()
    eventually(lambda: not asked.ready(), "the node to miss its leader")
    result = asked.command("status")
    assert result.returncode == 3
    assert "not ready" in result.stdout
    assert "unreachable" in result.stdout
    fails(asked.command("remove", other.id, "--timeout", 1), 3, "gave up")


def test_transfer_leader_waits_for_the_result(cluster):
    asked, wanted = cluster.followers()
    for _ in range(2):
        assert succeeds(asked.command("transfer-leader", wanted.id)) == f"Node {wanted.id} leads.\n"
        assert cluster.leader() is wanted
    succeeds(wanted.command("transfer-leader"))
    assert cluster.leader() is not wanted
    assert asked.command("transfer-leader", 9).returncode == 1


def test_add_waits_until_the_node_votes_and_can_be_repeated(cluster):
    asked, node = cluster.follower(), cluster.new_node()
    assert "is added" in succeeds(asked.command("add", node.entry, "--no-wait"))
    result = asked.command("add", node.entry, "--timeout", 1)
    fails(result, 3, "has not connected")
    assert "waiting: " in result.stderr
    with ThreadPoolExecutor() as pool:
        adding = pool.submit(asked.command, "add", node.entry)
        node.launch()
        assert "votes" in succeeds(adding.result())
    assert asked.members()[node.id]["role"] == "voter"


@pytest.mark.parametrize("asks_itself", [False, True])
@pytest.mark.parametrize("role", ["leader", "follower"])
def test_remove_takes_any_node_through_any_node(cluster, role, asks_itself):
    removed = getattr(cluster, role)()
    asked = removed if asks_itself else next(n for n in cluster.nodes if n is not removed)
    assert "is removed" in succeeds(asked.command("remove", removed.id, "--timeout", 10))
    cluster.nodes.remove(removed)
    leader = cluster.await_whole().leader()
    assert set(leader.members()) == {node.id for node in cluster.nodes}
    fails(leader.command("remove", removed.id), 1, "is not a member")


def test_recover_makes_a_survivor_a_single_node(cluster):
    survivor = cluster.leader()
    channel = survivor.channel(confirm=True)
    queue = declare_queue(channel)
    channel.basic_publish("", queue, b"kept")
    for node in cluster.nodes:
        node.kill()
    succeeds(holdfast("cluster", "recover", "--data-dir", survivor.data_dir, "--accept-data-loss"))
    assert survivor.stands_alone().start().channel().basic_get(queue)[2] == b"kept"


# ---- scripts/run --cluster ----


def free_run_of_ports(count):
    """The first of `count` free ports, below those that the kernel hands out by itself."""
    while True:
        first = random.randrange(26000, 32000)
        try:
            for port in range(first, first + count):
                socket.create_server((HOST, port)).close()
        except OSError:
            continue
        return first


def test_a_local_cluster_outlives_a_node_and_stops_on_ctrl_c(tmp_path):
    port = free_run_of_ports(9)
    command = [REPOSITORY / "scripts/lib/local-cluster", BINARY, "--cluster"]
    command += [f"--amqp-port={port}", "--http-port", port + 3, "--cluster-port", port + 6]
    with subprocess.Popen(
        [str(word) for word in command],
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"]},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as script:
        try:
            lines = [script.stdout.readline() for _ in range(3)]
            assert f"amqp://{HOST}:{port + 2}" in lines[2]

            def ready():
                return holdfast("cluster", "status", "--url", f"{HOST}:{port + 5}").returncode == 0

            eventually(ready, "the cluster", pause_s=0.1)
            os.kill(int(lines[0].split()[-1]), signal.SIGKILL)
            succeeds(holdfast("cluster", "transfer-leader", 2, "--url", f"{HOST}:{port + 5}"))
            third = Endpoint(port + 2)
            declare_queue(third.channel())
            third.disconnect()
        finally:
            os.killpg(script.pid, signal.SIGINT)
            log = script.communicate(timeout=PATIENCE_S)[1]
    assert script.returncode == 0, log
    assert re.findall(r"^node (\d) \| .*stopped$", log, re.M) in (["2", "3"], ["3", "2"]), log
    assert (tmp_path / "data-cluster/secret").stat().st_mode & 0o777 == 0o600
