"""The demo's page, as Chromium builds it."""

import json
import re
from collections import defaultdict
from html.parser import HTMLParser
from pathlib import Path

from comparing import HOSTILE, SERVER
from harness import BUILD

DEMO = Path(__file__).parents[2] / "scripts" / "demo.sh"


class Document(HTMLParser):
    """For each tag, the attributes of its elements, with the text before their first child as `text`."""

    def __init__(self, html):
        super().__init__()
        self.elements, self._open = defaultdict(list), None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self._open = dict(attributes, text="")
        self.elements[tag].append(self._open)

    def handle_endtag(self, tag):
        self._open = None

    def handle_data(self, data):
        if self._open:
            self._open["text"] += data

    def texts(self, tag):
        return [element["text"] for element in self.elements[tag]]


def test_the_page_shows_the_figures_and_plots_and_keeps_names_as_text(rig, tmp_path):
    arguments = ["--urgent", f"{SERVER} # {HOSTILE}", "--name", HOSTILE, "--duration", "8s", "--rounds", "2"]
    command = [DEMO, "--build-dir", BUILD, "--simulated", *arguments, "--logs", tmp_path, "--json"]
    result = json.loads(rig.run(command, deft=False, timeout=120).stdout)
    # Chromium's sandbox does not start as root. The page is the only thing that it opens.
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
    browser += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    browser += ["--enable-logging=stderr", "--dump-dom", Path(result["page"]).as_uri()]
    shown = rig.run(browser, deft=False, timeout=120)
    assert "CONSOLE" not in shown.stderr
    page = Document(shown.stdout)

    assert not page.elements["img"]
    assert len(page.elements["script"]) == 2
    assert not any({"src", "href"} & set(each) for elements in page.elements.values() for each in elements)
    as_text = HOSTILE.replace("\x1b", r"\u001b").replace("\u202e", r"\u202e")
    assert as_text in page.texts("h2")
    assert f"{SERVER} # {as_text}" in page.texts("pre")

    assert result["verdict"]["text"].partition("\n")[0] in page.texts("p")
    for scenario in result["scenarios"][2:]:
        assert "\n".join(scenario["commands"]) in page.texts("pre")
    cells = [float(text) for text in page.texts("td") if re.fullmatch(r"[\d.]+", text)]
    for figures in result["programs"][0]["figures"].values():
        assert figures["requests"] in cells
        assert min(abs(cell / 1e3 / figures["p99_seconds"]["value"] - 1) for cell in cells) < 0.01

    # Percentiles for both urgent programs, and a timeline for all three.
    assert len(page.elements["svg"]) == 5
    assert len(page.elements["polyline"]) == 2 * len(result["scenarios"])
    assert len(page.elements["rect"]) == len(result["windows"])
    requests = sum(each["requests"] or 0 for row in result["programs"] for each in row["figures"].values())
    assert len(page.elements["circle"]) == requests
    assert all(
        60 <= float(dot["cx"]) <= 900 and 12 <= float(dot["cy"]) <= 198 for dot in page.elements["circle"]
    )
    assert "NaN" not in shown.stdout
