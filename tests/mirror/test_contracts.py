import pytest
from django.db import transaction

from api.implementations.dossier import find_implementation
from catalog.contracts import stored_contract, stored_contracts
from catalog.identity import distinct_slug
from catalog.models import Implementation
from contests.folders import shipped_names
from evidence.models import Grid, Run
from evidence.ranking.head_to_head import head_to_heads
from mirror.contracts import load_contracts
from tests.helpers.contracts import (
    GPU,
    LARGE,
    SMALL,
    load_rmsnorm,
    made_up,
    shipped_results,
    write_results,
)


@pytest.fixture
def rmsnorm(db, tmp_path):
    return load_rmsnorm(tmp_path / "contracts")


def duels(mode="device"):
    grid = Grid.objects.get(mode=mode)
    return {one.case["tokens"]: one for one in head_to_heads(stored_contract("rmsnorm"), grid)}


def slugs(outcomes):
    return [outcome.slug.removeprefix("rmsnorm-") for outcome in outcomes]


def test_every_shipped_result_loads_and_a_later_start_reads_none(db, django_assert_max_num_queries):
    """A skip means that an adapter or a contract was edited after it was measured."""
    assert load_contracts().skips == []
    assert [contract.name for contract in stored_contracts()] == shipped_names()
    assert Run.objects.count() == len(shipped_results()) > 0
    with django_assert_max_num_queries(len(shipped_names()) + 5):
        assert load_contracts().kinds == []


def test_each_case_and_mode_has_one_ranking_whatever_the_precision(rmsnorm):
    found = duels()
    assert (found[1].case, found[8192].case) == (SMALL, LARGE)
    assert slugs(found[1].ranked) == ["flashinfer", "liger", "pytorch"]
    assert (slugs(found[1].winners), found[1].gain) == (["flashinfer"], 3)
    assert found[1].outcomes[-1].status == "incorrect_numerical"
    assert slugs(found[8192].winners) == ["liger", "flashinfer"]
    assert [one.status for one in duels("graph")[1].outcomes] == ["passed", "not_capturable"]
    assert {*Grid.objects.values_list("hardware__model", "mode")} == {
        (GPU, "device"),
        (GPU, "graph"),
    }


def test_a_later_failure_stands_for_a_kernel_but_a_missing_library_does_not(rmsnorm):
    failed = made_up(rmsnorm, "flashinfer", SMALL, "crashed", day=2)
    write_results(rmsnorm, [failed, made_up(rmsnorm, "liger", SMALL, "unsupported", day=2)])
    load_contracts(rmsnorm.path.parent)
    assert slugs(duels()[1].ranked) == ["liger", "pytorch"]


def test_a_grids_summary_follows_a_new_run_and_keeps_its_other_cases(rmsnorm):
    write_results(rmsnorm, [made_up(rmsnorm, "pytorch", SMALL, 1000, day=2)])
    load_contracts(rmsnorm.path.parent)
    wins = Grid.objects.get(mode="device").summary["kernelWins"]
    assert wins == {"rmsnorm-pytorch": 1, "rmsnorm-liger": 1, "rmsnorm-flashinfer": 1}


def test_an_edited_adapter_is_a_new_revision_without_the_old_results(rmsnorm):
    with (rmsnorm.path / "adapters/liger.py").open("a") as file:
        file.write("# Edited.\n")
    skips = load_contracts(rmsnorm.path.parent).skips
    assert [skip.reason for skip in skips] == [
        "The result is for other source than any adapter's."
    ] * 3
    newest = Implementation.objects.filter(upstream_slug="rmsnorm-liger").latest("pk")
    assert newest.slug == "rmsnorm-liger"
    for revision in (newest, newest.previous()):
        assert find_implementation(distinct_slug("rmsnorm-liger", revision.digest)) == revision
    assert slugs(duels()[8192].winners) == ["flashinfer"]


def test_an_adapter_that_is_changed_back_has_its_slug_and_its_results_again(rmsnorm):
    file = rmsnorm.path / "adapters/flashinfer.py"
    for text in (file.read_text() + "# Edited.\n", file.read_text()):
        file.write_text(text)
        load_contracts(rmsnorm.path.parent)
    assert slugs(duels()[1].winners) == ["flashinfer"]
    assert Grid.objects.get(mode="device").summary["kernelWins"]["rmsnorm-flashinfer"] == 2


def test_a_kernel_holds_no_rank_while_it_is_taken_down(rmsnorm, command):
    command("takedown", "rmsnorm-flashinfer", "--reason", "Its owner asked.")
    assert [(one.slug, one.rank) for one in duels()[1].winners] == [("rmsnorm-liger", 1)]
    command("verify")
    command("takedown", "rmsnorm-flashinfer", "--lift")
    assert slugs(duels()[1].winners) == ["flashinfer"]


def test_an_edited_contract_starts_its_rankings_anew(rmsnorm):
    with (rmsnorm.path / "reference.py").open("a") as file:
        file.write("# Edited.\n")
    assert load_contracts(rmsnorm.path.parent).skipped_rows == 9
    assert not Grid.objects.exists()


def test_contracts_pass_verify_and_travel_in_a_public_export(command, tmp_path):
    with transaction.atomic():
        load_rmsnorm(tmp_path / "contracts")
        command("verify")
        counts = command("export", tmp_path / "public.zst")["rows"]
        transaction.set_rollback(True)
    assert command("import", "kernelproof", tmp_path / "public.zst")["added"] == counts
    assert slugs(duels()[1].ranked) == ["flashinfer", "liger", "pytorch"]
    report = load_contracts(tmp_path / "contracts")
    assert (report.added["problems"], report.added["runs"]) == (2, 0)
    command("verify")
