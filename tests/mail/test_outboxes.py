"""Which runs share an outbox, which drafts a run replaces, and which are too old to send."""

import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

import scalim_cli
from tests.conftest import free_port
from tests.mail.support import ROWS, drafted, parsed, report, waiting

DEMAND = """
name: shared
vars: {who: {}, api_token: {default: first-token}}
main_source: rows.csv
outputs: [{name: all, to: "out/{who}.csv", fields: [amount]}]
mail: [{from: r@example.com, to: "{who}@example.com", subject: Sales, attach: "out/{who}.csv"}]
"""
INVOICES = """
vars: {month: {default: %(month)s}}
main_source: rents.csv
outputs:
  - {name: rent, to: "out/{tenant}%(suffix)s.xlsx", fields: [rent], %(output)s}
mail:
  - {from: r@example.com, to: "{email}", attach: "out/{tenant}%(suffix)s.xlsx", %(words)s}
"""
BUSY = "450 Busy"


def subjects(post):
    return [parsed(data)["Subject"] for data in post.messages]


def send(project, file="sales.yaml", **options):
    return scalim_cli.send(project / file, **options)


def demand(project, name="sales.yaml", text=DEMAND):
    project.write("rows.csv", ROWS)
    return project.write(name, text)


def test_parallel_runs_each_send_their_own(project, serve):
    post = serve()
    demand(project)
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(lambda who: project.scalim("run", "sales.yaml", "--var", f"who={who}", "--send"), "abcd")
        )
    assert sorted(post.readers) == [f"{who}@example.com" for who in "abcd"]
    assert os.listdir(project / "outbox/sales") == []


def test_no_run_comes_between_publishing_and_sending(project, serve, monkeypatch):
    from scalim_cli.api.running import DemandRun
    from scalim_cli.cli.commands.sending import mailing
    from scalim_cli.policy import Policy
    from scalim_cli.system.locks import Lock

    serve()
    with mailing(file := report(project), True, False) as mail:
        mail.check((run := DemandRun(file, Policy(), [])).mail)
        run.publish()
        with pytest.raises(BlockingIOError):
            Lock(project / "outbox/sales", wait=False)
    Lock(project / "outbox/sales", wait=False).release()


def test_send_sends_and_lists_the_drafts_of_every_run(project, serve):
    post, file = serve(), demand(project)
    for who, token in ("a", "old-token"), ("b", "old-token"), ("B", "old-token"), ("a", "new-token"):
        scalim_cli.run(file, init_vars={"who": who, "api_token": token})
    assert "token" not in "".join(os.listdir(project / "outbox/sales"))
    done = project.scalim("run", "sales.yaml", "--var", "who=c", "--send", "--quiet", "--json")
    assert post.readers == ["c@example.com"] and "Still waiting: 3 drafts of other runs" in done.stderr
    assert len(json.loads(done.stdout)["mail"]["earlier"]) == 3
    said = project.scalim("send", "sales.yaml").stderr
    assert sorted(post.readers) == [f"{who}@example.com" for who in "Babc"]
    assert re.search(r"Sales: to a@example.com \(outbox/sales/who=a-\w+/001.eml\)", said)


def test_the_advice_after_an_outage_warns_of_a_backfills_drafts(project):
    scalim_cli.run(demand(project), init_vars={"who": "a"})
    down = {"SCALIM_SMTP_URL": f"smtp://127.0.0.1:{free_port()}?tls=off", "SCALIM_SMTP_RETRY_SECONDS": "0"}
    said = project.scalim("run", "sales.yaml", "--var", "who=b", "--send", env=down, status=3).stderr
    assert "Look at the 1 draft of other runs" in said and "nothing twice" not in said


def test_a_workflow_has_an_outbox_for_each_set_of_variables(project, serve):
    post = serve()
    demand(project)
    file = project.write("month.yaml", "workflow: {runs: [{id: a, demand: sales.yaml}]}")
    for who in "aba":
        scalim_cli.run_workflow(file, init_vars={"who": who})
    assert send(project, "month.yaml").ok and sorted(post.readers) == ["a@example.com", "b@example.com"]


@pytest.mark.parametrize("other", ["shared.yaml", "sales.yml"])
def test_two_files_with_one_name_keep_their_own_mail(project, serve, other):
    post = serve()
    scalim_cli.run(demand(project), init_vars={"who": "a"})
    scalim_cli.run(demand(project, other, DEMAND.replace("Sales", "Costs")), init_vars={"who": "a"})
    assert send(project).ok and subjects(post) == ["Sales"]
    assert send(project, other).ok and subjects(post) == ["Sales", "Costs"]


def test_a_draft_that_could_not_be_sent_gives_way_only_to_the_same_subject(project, serve):
    post = serve()
    post.reply = lambda stage, address, *_: address == "s@example.com" and BUSY
    drafted(project, subject="January")
    assert not send(project).ok
    drafted(project, ROWS.replace("200", "201"), subject="January")  # Not tried itself, but still owed.
    report(project, subject="February")
    post.reply = lambda *_: None
    assert "Still waiting: 1 draft" in project.scalim("run", "sales.yaml", "--send").stderr
    assert len(drafted(project, subject="February")) == 2  # February's delivery is finished.
    drafted(project, "region,email,amount\n")
    assert send(project).ok and subjects(post) == ["January", "February", "February", "January"]
    assert b"201" in post.messages[-1] and os.listdir(project / "outbox/sales") == []


def test_another_readers_message_does_not_replace_an_unsent_one(project, serve):
    post = serve()
    post.answer = BUSY
    drafted(project, subject="Sales")
    send(project)
    drafted(project, "region,email,amount\nN,n@example.com,1\n", subject="Sales")
    post.answer = "250 OK"
    assert send(project).ok and sorted(post.readers) == ["n@example.com", "s@example.com"]


def test_a_draft_that_nobody_tried_to_send_is_replaced_with_a_word(project):
    drafted(project, subject="Sails")
    report(project)
    assert "Replaced 2 earlier drafts" in project.scalim("run", "sales.yaml").stderr
    assert waiting(project) == ["001-N.eml", "002-S.eml"]


def test_an_old_draft_needs_a_flag(project, serve):
    post = serve()
    north, south = scalim_cli.run(report(project)).drafts
    for path, hours in (north, 31 * 24), (south, 19):
        date = formatdate(time.time() - hours * 3600).encode()
        path.write_bytes(re.sub(rb"(?m)^Date: [^\r]*", b"Date: " + date, path.read_bytes()))
    said = project.scalim("send", "sales.yaml", status=3).stderr
    assert "the draft is 31 days old" in said and "--stale" in said and post.readers == ["s@example.com"]
    project.scalim("send", "sales.yaml", "--stale")
    assert post.readers == ["s@example.com", "n@example.com"]


@pytest.mark.parametrize("rows", [ROWS + "W,nobody,1\n", None])
def test_a_draft_from_before_a_failed_run_needs_the_flag(project, serve, rows):
    post = serve()
    drafted(project)
    project.write("rows.csv", rows) if rows else (project / "rows.csv").unlink()
    project.scalim("run", "sales.yaml", status=1)
    assert "0 minutes old, and a later run" in project.scalim("send", "sales.yaml", status=3).stderr
    drafted(project)
    assert send(project).ok and len(post.readers) == 2


@pytest.mark.parametrize(
    "february",
    [
        {"month": "February"},
        {"words": "subject: February"},
        {"words": "subject: Rent, text: February"},
        {"suffix": "-february"},
        {"output": "title: February"},
        {"output": "subtitle: February"},
        {"output": "notes: February"},
        {"output": "sheet: February"},
        {"output": "highlight: [{when: rent > 0, color: red}]"},
        {},
    ],
    ids=str,
)
@pytest.mark.parametrize("reply", ["550 No such user", BUSY])
def test_a_message_is_the_same_only_if_all_that_its_reader_sees_is(project, serve, february, reply):
    post = serve()
    post.reply = lambda stage, address, *_: address == "bob@example.com" and reply
    project.write("rents.csv", "tenant,email,rent\nAnn,ann@example.com,800\nBob,bob@example.com,800\n")
    january = {"month": "January", "suffix": "", "output": "", "words": "subject: Rent"}
    for month in january, january | february:
        scalim_cli.run(project.write("sales.yaml", INVOICES % month))
        send(project)
    assert post.readers == ["ann@example.com"] * (2 if february else 1)


def test_a_bounce_is_told_once_and_then_ends_the_delivery(project, serve):
    post = serve()
    post.refused = {"s@example.com"}
    report(project)
    assert "is final" in project.scalim("run", "sales.yaml", "--send", status=3).stderr
    assert send(project).ok and post.asked.count("s@example.com") == 1 and waiting(project) == []
    (bounced,) = (project / "outbox/sales").glob("*.refused")
    os.utime(bounced, (time.time() - 21 * 3600,) * 2)
    assert len(drafted(project)) == 2 and not bounced.exists()


def test_an_outbox_of_a_later_format_is_left_alone(project):
    drafted(project)
    record = project / "outbox/sales/.delivery"
    assert record.read_text() == "format 2 ."
    record.write_text("format 3 .")
    assert "format 3" in project.scalim("send", "sales.yaml", status=1).stderr and len(waiting(project)) == 2


def rent_run(project, text, suffix=""):
    project.write("rents.csv", "tenant,email,rent\nAnn,ann@example.com,800\nBob,bob@example.com,800\n")
    words = {"month": "May", "suffix": suffix, "output": "", "words": f"subject: Rent, text: {text}"}
    return scalim_cli.run(project.write("sales.yaml", INVOICES % words))


@pytest.mark.parametrize("reply", ["550 No such user", BUSY])
@pytest.mark.parametrize("sends_the_second", [True, False])
def test_a_message_goes_again_to_those_who_have_had_another_since(project, serve, reply, sends_the_second):
    post = serve()
    post.reply = lambda stage, address, *_: address == "bob@example.com" and reply
    for text in "Paid", "Overdue", "Paid", "Paid":
        rent_run(project, text)
        if text == "Paid" or sends_the_second:
            send(project)
    texts = [parsed(data).get_body(["plain"]).get_content().strip() for data in post.messages]
    assert texts == (["Paid", "Overdue", "Paid"] if sends_the_second else ["Paid"])


@pytest.mark.parametrize(("reply", "times"), [("550 No such user", (0, 12, 24)), (BUSY, (0, 96, 168))])
def test_a_failing_address_does_not_keep_mail_from_the_others(project, serve, monkeypatch, reply, times):
    post, now, counts = serve(), time.time, []
    post.reply = lambda stage, address, *_: address == "bob@example.com" and reply
    for hours in times:
        monkeypatch.setattr(time, "time", lambda hours=hours: now() + hours * 3600)
        rent_run(project, "Due")
        send(project, stale=True)
        counts.append(len(post.readers))
    assert counts == [1, 1, 2]


def test_an_outbox_goes_by_the_users_variables_and_not_by_the_paths_made_of_them(project):
    first, second = (rent_run(project, "Due", suffix).drafts[0].parent for suffix in ("-{month}", "_{month}"))
    assert first == second and re.fullmatch("month=May-[0-9a-f]{12}", first.name)


def test_a_reader_whose_unsent_message_goes_to_another_is_named(project, serve):
    post = serve()
    post.reply = lambda stage, address, *_: address == "s@example.com" and BUSY
    drafted(project)
    send(project)
    report(project, ROWS.replace("s@example.com", "t@example.com"))
    assert "Never sent to s@example.com;" in project.scalim("run", "sales.yaml", "--send", "--quiet").stderr
    assert post.readers == ["n@example.com", "t@example.com"]
