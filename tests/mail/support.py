"""A report that mails each region its own file, and readers of what it sends."""

import json
from email import message_from_bytes, policy

import scalim_cli

ROWS = "region,email,amount\nN,n@example.com,10\nS,s@example.com,200\nN,n@example.com,3\n"
OUTPUTS = """
outputs:
  - {name: summary, to: "out/{region}.xlsx", aggregate: {group_by: [region], fields: {total: {sum: amount}}}}
  - {name: detail, to: "out/{region}.csv", fields: [region, amount]}
  - {name: large, to: "out/{region}.xlsx", fields: [amount], where: amount > 100}
  - {name: everything, to: out/all.csv, fields: [region, amount]}
  - {name: by_email, to: "out/of-{email}.csv", fields: [amount], where: amount < 0}
"""
ENTRY = {
    "from": "reports@example.com",
    "to": "{email}",
    "subject": "Sales, {region}",
    "show": ["summary"],
    "attach": ["out/{region}.csv", "out/{region}.xlsx"],
}


def report(project, rows=ROWS, *more, **changes):
    """A change to None removes that key. `more` are changes for further entries."""
    entries = [{key: item for key, item in (ENTRY | each).items() if item} for each in (changes, *more)]
    project.write("rows.csv", rows)
    return project.write("sales.yaml", f"main_source: rows.csv{OUTPUTS}mail: {json.dumps(entries)}")


def drafted(project, *arguments, options=None, **changes):
    return drafts(scalim_cli.run(report(project, *arguments, **changes), **options or {}))


def drafts(result):
    return [parsed(path.read_bytes()) for path in result.drafts]


def parsed(data):
    return message_from_bytes(data, policy=policy.default)


def body(message, kind="plain"):
    return message.get_body([kind]).get_content()


def attached(message):
    return {part.get_filename(): part.get_payload(decode=True) for part in message.iter_attachments()}


def waiting(project):
    return sorted(path.name for path in (project / "outbox/sales").glob("*.eml"))
