"""A C client's life: forks, threads, and every way to end. tests/clients/life.c has the stories."""

import pytest
from harness import Security, wait_for

from clients.driver import C_PROGRAMS

BURST = [str(number) for number in range(1000)]


@pytest.fixture
def play(shared_node, queue):
    """Runs a story, and returns the bodies that it has left in its queue."""

    def run(story, node=shared_node):
        node.run(queue, story, program=C_PROGRAMS / "client_life")
        return node.run("peek", queue, "--count", 2000, status=None).lines

    return run


def test_forked_children_and_their_parent_each_store_their_own(play):
    assert sorted(play("fork_and_enqueue")) == ["after", "before", *["child"] * 5, "parent"]


def test_a_child_that_has_reused_the_descriptors_keeps_its_files(play):
    assert play("fork_and_reuse_descriptors") == ["before", "child", "after"]


def test_an_idle_producer_works_on_both_sides_of_a_fork(play):
    assert play("fork_with_idle_producer") == ["0", "child", "parent"]


def test_what_a_producer_holds_at_a_fork_is_sent_only_by_the_parent(play):
    assert play("fork_with_busy_producer") == BURST


def test_what_a_reader_has_asked_for_at_a_fork_goes_only_to_the_parent(play):
    assert play("fork_with_busy_reader") == []


@pytest.mark.parametrize(
    "story",
    ["close_producer", "close_client_first", "return_from_main", "send_on_a_thread_that_ends"],
)
def test_a_producer_that_was_not_flushed_loses_nothing(play, story):
    assert play(story) == BURST


def test_forks_and_exits_work_over_tls(play, lab):
    node = lab.standalone(security=Security(lab))
    assert len(play("fork_and_enqueue", node)) == 8
    assert play("return_from_main", node)[8:] == BURST


def test_the_exit_does_not_disturb_a_client_that_is_in_use(play):
    assert play("exit_while_a_thread_sends")[:1000] == BURST


def test_the_callback_may_exit(play):
    assert play("exit_from_the_callback")[0] == "0"


def test_the_exit_sends_a_settlers_acks(play):
    assert play("exit_with_acks_unsent") == []


def test_an_aborted_producer_sends_no_more(play):
    assert play("abort_producer") == ["after"]


def test_the_exit_says_so_when_messages_are_not_stored(shared_node, queue):
    shared_node.run("queue", "create", queue, "--max-bytes", 1)
    ended = shared_node.run(queue, "exit_with_one_unsent", program=C_PROGRAMS / "client_life")
    assert "last messages may not be stored" in ended.stderr
    assert "--max-bytes" in ended.stderr


def test_the_library_gives_the_ids_that_the_command_prints(shared_node, queue):
    # Dead letters that do not follow each other in their source have ids in several runs.
    source = f"{queue}-source"
    shared_node.run("queue", "create", source, "--max-deliveries", 1, "--dead-letter", queue)
    shared_node.run("enqueue", source, *"abcde")
    received = shared_node.run("receive", source, "--count", 5).objects
    shared_node.run("ack", source, received.pop(2)["receipt"])
    shared_node.run("nack", source, *[message["receipt"] for message in received])
    wait_for(lambda: shared_node.json("queue", "show", queue)["depth"] == 4, "the dead letters")
    ids = shared_node.run(queue, "print_ids", program=C_PROGRAMS / "client_life").lines
    assert ids == [message["id"] for message in received]
    assert len(set(ids)) == 4
