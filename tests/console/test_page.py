"""The map and the incidents, in Chromium."""

import math
import re

import pytest
from playwright.sync_api import expect

from benchmarks.programs import free_port
from ranwatch.core.calendar import HOUR_MS, iso
from ranwatch.streams.reports import FeedView, SourceHealth
from tests.console.pages import CELLS, NOON_MS, PHONE, LocalConsole, assert_accessible, map_point, saved_csv
from tests.console.samples import NOON_S, event, readings

EVIDENCE = {
    "served_share": 0.02,
    "served_share_expected": 0.71,
    "volume": 1.356e6,
    "z_scores": {"traffic": 9.5},
    "history": {"label": "Users served", "time_ms": [0, 5000], "observed": [12, 0], "expected": [11, 11]},
    "advice": {"changes": [{"cell_id": "c2", "tilt_from": 6, "tilt_to": 3}]},
}


@pytest.fixture
def console():
    with LocalConsole() as console:
        yield console


def resolved(after_s, **fields):
    closing = {"until": iso(NOON_MS + (after_s - 5) * 1000), "restore_tilts": [{"cell_id": "c2", "tilt": 6}]}
    return event(state="resolved", at_s=NOON_S + after_s, since=event().since, evidence=closing, **fields)


def test_an_incident_arrives_opens_and_ends(page):
    port, legend, detail = free_port(), page.locator("#legend"), page.locator("#incident")
    with LocalConsole(port=port) as console:
        page.goto(console.url)
        expect(legend).to_have_text("No fault found (21)")
        console.state.add_events([event(evidence=EVIDENCE), event("a2", source="handovers", at_s=NOON_S + 9)])
        expect(legend).to_have_text("Outage (1)Tilt advised (1)No fault found (19)")
        expect(page.locator("#reach")).to_contain_text("Europe/Helsinki (UTC+02:00)")
        expect(page.locator(".incident")).to_contain_text(["2026-03-02 13:59:55"])
        page.get_by_role("link", name="Outage: cell c1").click()
        for row in ("Served share 2% 71%", "c2 6 3"):
            expect(detail.get_by_role("row", name=row)).to_be_visible()
        expect(detail).to_contain_text(re.compile("Users served.*Traffic9.5.*1,356,000"))

        console.add_readings(readings("c1", "users", [10, 10, 0, 0, 10], NOON_MS - 2 * HOUR_MS))
        console.state.add_events([resolved(7200), resolved(7200, id="a2", source="handovers")])
        expect(detail.locator(".outcome")).to_have_text(
            "Over since 2026-03-02 15:59:55 (UTC+02:00), after 2 h."
        )
        expect(detail.get_by_role("table", name="Tilts to restore")).to_contain_text("c2")
        expect(detail.locator(".reading")).to_have_text(["2026-03-02 16:00: 10, expected 10"])
        expect(detail).not_to_contain_text("tilt these neighbours")
        expect(page.locator(".incident")).to_contain_text(["critical over"])
        expect(legend).to_have_text("No fault found (21)")
    expect(page.get_by_role("status")).to_contain_text("No connection")
    expect(legend).to_have_text("Not judged (21)")
    with LocalConsole(port=port):
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(page.locator("#incidents")).to_have_text("No incidents.")
        expect(detail).to_contain_text("No incident or alert has the id “a1”")


def test_a_link_takes_the_short_id_that_the_commands_print(page, console):
    console.state.add_events([event("9a216f4438952b60")])
    page.goto(f"{console.url}#incident=9a216f44")
    expect(page.locator("#incident")).to_contain_text("Incident 9a216f4438952b60")


def test_what_is_not_judged_is_grey_and_the_first_screen_says_why(page, console):
    legend, notices = page.locator("#legend"), page.locator("#notices")
    heard = SourceHealth(["c0", "new"], [3600] * 2, [0] * 2, [NOON_MS] * 2, [0] * 2, [True, False])
    console.state.set_feed(FeedView("kpis", "north", {"accepted": 24}, sources=heard))
    console.monitor("kpi_outages", judged=CELLS[:20], unjudged={"Too little traffic.": ["c20"]})
    page.goto(console.url)
    expect(legend).to_have_text("Not judged (3)No fault found (19)")
    expect(page.locator("#map-note")).to_contain_text("The tiles are 1 cell without coordinates.")
    notices.get_by_role("link", name="List them").click()
    assert {row["Cell"]: row["Why not judged"] for row in saved_csv(page, "Cells: Not judged")} == {
        "c0": "Its KPIs are overdue.",
        "c20": "Too little traffic.",
        "new": "Too few KPIs name the cell.",
    }
    console.state.set_feed(FeedView("kpis", "", {"rejected": 76}, "time is unreadable", "Use ISO 8601."))
    expect(notices).to_contain_text("76% of the KPIs are dropped. Time is unreadable. Use ISO 8601.")
    expect(legend).to_have_text("Not judged (22)")
    expect(page.locator("#incidents")).to_contain_text("Nothing is being judged")


def test_the_header_tells_each_streams_time_and_when_the_feed_has_ended(page, console):
    console.monitor(
        "sleeping_cells", stream="mdt", watermark_ms=NOON_MS - HOUR_MS, silent=True, judged=["lost"]
    )
    page.goto(console.url)
    expect(page.locator("#reach")).to_contain_text(
        "KPIs to 2026-03-02 15:00MDT reports to 2026-03-02 13:00 (silent)"
    )
    expect(page.locator("#notices")).to_contain_text("The feed of MDT reports is silent.")
    for stream in ("kpis", "mdt"):
        console.state.set_feed(FeedView(stream, "north", {"accepted": 1}, ended=True))
    expect(page.get_by_role("status")).to_have_text("The feed has ended")


def test_clicks_searches_and_filters_hide_nothing_silently(page, console):
    console.state.add_events(
        [event("a2", severity="minor", kind="degradation", cells=["c9"], summary="Not critical.")]
    )
    page.goto(console.url)
    expect(page.locator(".incident")).to_have_count(1)
    for reach, turn in [(0.95, 0.9), (0.1, -0.5)]:
        page.mouse.click(*map_point(page, "c4", reach, turn))
        expect(page.get_by_role("heading", name="Cell c4")).to_be_focused()
        page.get_by_role("link", name="Back").click()
    console.state.add_events([event()])
    expect(page.locator(".incident")).to_have_count(2)
    page.get_by_label("Least severity").select_option("critical")
    expect(page.locator(".incident")).to_contain_text(["cell c1"])
    expect(page.locator("#filtered")).to_contain_text("The filters hide 1 open incident; the worst is minor.")

    search = page.get_by_label("Find a cell or site")
    search.fill("nowhere")
    expect(page.locator("#found")).to_have_text("No cell or site is called “nowhere”.")
    search.fill("2")
    expect(page.locator("#found")).to_have_text("Site 2: c6, c7, c8")
    search.press("Enter")
    expect(page.get_by_role("table", name="Cells of the site").get_by_role("row")).to_have_count(4)


def test_the_keyboard_keeps_its_place_and_acknowledges(page, console):
    console.state.add_events([event(severity="major")])
    page.goto(console.url)
    expect(page.locator(".incident")).to_have_count(1)
    for key in ("Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    row = page.get_by_role("link", name="Outage: cell c1")
    expect(row).to_be_focused()
    console.state.add_events([event("worse", cells=["c20"], at_s=NOON_S + 9000)])
    expect(page.locator(".incident")).to_contain_text(["c20", "c1"])
    expect(row).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Outage: cell c1")).to_be_focused()
    page.get_by_label("Note").focus()
    page.keyboard.type("on my ")
    console.state.add_events([event(state="updated", at_s=NOON_S + 30, summary="Worse now.")])
    expect(page.locator("#incident")).to_contain_text("Worse now.")
    page.keyboard.type("way")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(row).to_contain_text("acknowledged")
    expect(page.locator("#incident dl").first).to_contain_text("on my way")
    page.keyboard.press("Escape")
    expect(row).to_be_focused()


def test_patterns_can_be_listed_and_a_lasting_change_is_not_called_over(page, console):
    labels = dict.fromkeys(CELLS[:5], "1") | dict.fromkeys(CELLS[5:], "2")
    patterns = [
        {"id": one, "description": "busy", "size": size, "profile": {"users": 1}}
        for one, size in (("1", 5), ("2", 16))
    ]
    console.monitor(
        "patterns", view={"cells": labels, "patterns": patterns, "som": [["1", "2"]], "som_counts": [[5, 16]]}
    )
    change = {
        "kind": "pattern_change",
        "severity": "minor",
        "evidence": {"old_pattern": "2", "new_pattern": "1"},
    }
    for cell in ("c1", "c19"):
        console.state.add_events(
            [event(cell, step, cells=[cell], **change) for step in ("firing", "resolved")]
        )
    page.goto(f"{console.url}#tab=patterns")
    expect(page.locator(".incident")).to_contain_text(
        ["lasting Pattern change: cell c1", "over Pattern change: cell c19"]
    )
    expect(page.locator(".som")).to_have_text("516")
    page.get_by_role("link", name="5 cells").click()
    assert [row["Cell"] for row in saved_csv(page, "Cells: Pattern 1")] == CELLS[:5]


def test_names_stay_text_in_every_view_and_in_csv(page, tmp_path):
    names = ["<script>", "=1+1", "</script><img src=x>", "@a;=b", "<b>&amp;%{x}", "__proto__"]
    region = "<i>north</i>"
    pattern = {"id": 1, "description": " ".join(names), "size": 6, "profile": dict.fromkeys(names, 1.5)}
    group = {"id": "G1", "size": 3, "level": "high", "path": names, "next_cell": names[0]}
    evidence = {"neighbours": names, "by_cell": {name: {"observed": 0} for name in names}}
    with LocalConsole(names, [region]) as console:
        console.state.add_events(
            [event(cells=names, region=region, summary=" ".join(names), evidence=evidence)]
        )
        console.monitor(
            "patterns",
            region,
            view={"cells": dict.fromkeys(names, 1), "som": [[1]], "som_counts": [[6]], "patterns": [pattern]},
        )
        console.monitor(
            "mobility", region, note=" ".join(names), view={"groups": [group], "static": 0, "ungrouped": 0}
        )
        console.add_readings(*(readings(name, name, [1, 2]) for name in names))
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"{console.report(tmp_path)}#alert=a1")
    page.get_by_label("Region").select_option(region)
    for tab in ("Patterns", "Mobility", "Feeds", "Worst cells"):
        page.get_by_role("link", name=tab, exact=True).click()
        for name in names:
            expect(page.locator("#page")).to_contain_text(name)
        expect(page.locator("header, main").locator("script, img, b, i")).to_have_count(0)
    expect(page.locator("#incident")).to_contain_text(" ".join(names))
    assert {"'=1+1", "'@a;'=b", "__proto__"} < {row["Cell"] for row in saved_csv(page, "Worst cells")}
    page.locator("#page").get_by_role("link", name=names[4]).click()
    expect(page.locator("#page figure")).to_contain_text(names[4])
    assert len(requests) == 1


def test_a_large_network_has_distinct_colours_and_brings_a_chosen_cell_into_view(page):
    ids = [f"c{number}" for number in range(9000)]
    with LocalConsole(ids, ["north", "south"]) as console:
        console.state.add_events([event(cells=["c4321"])])
        console.monitor(
            "clusters", view={"cells": {cell: number // 100 for number, cell in enumerate(ids[:4500])}}
        )
        heat = {"latitude": [60.0, 60.01], "longitude": [25.0, 25.0], "share": [0.01, 0.9], "bin_m": 100}
        console.monitor("sleeping_cells", learnt=0.5, view={"heat": heat})
        page.goto(f"{console.url}#region=north&colouring=cluster")
        expect(page.locator("#legend")).to_contain_text("Cluster 44 (100)")
        colours = page.locator("#legend .swatch").evaluate_all("all => all.map(one => one.style.background)")
        assert len(set(colours)) == 45
        page.get_by_role("button", name="Failure-like reports").click()
        expect(page.locator("#legend")).to_contain_text("over 50%")
        page.get_by_role("link", name="Outage: cell c4321").click()
        expect(page.locator("#incident")).to_be_visible()
        near, far = (map_point(page, "c4321", reach) for reach in (0, 1))
        assert math.dist(near, far) > 20
        page.mouse.move(*map_point(page, "c4321"))
        # Over the heat map a cell is only outlined.
        alpha = """([x, y]) => {
            const { left, top } = map.canvas.getBoundingClientRect();
            return map.pen.getImageData(x - left, y - top, 1, 1).data[3];
        }"""
        assert page.evaluate(alpha, map_point(page, "c4321", 0.85, 0.7)) == 0
        expect(page.locator("#map-tip")).to_contain_text("c4321")


@pytest.mark.parametrize(("size", "scheme"), [(PHONE, "light"), ({"width": 1440, "height": 900}, "dark")])
def test_a_report_is_accessible_and_an_opened_incident_is_on_the_screen(
    page, console, tmp_path, size, scheme
):
    console.state.add_events([event(evidence=EVIDENCE)])
    console.state.add_events(
        [
            event(f"b{n}", cells=[f"c{n}"], kind="degradation", severity="minor", at_s=NOON_S - 1e5 * n)
            for n in range(5, 18)
        ]
    )
    console.add_readings(readings("c1", "users", [10, 9, 8]))
    page.set_viewport_size(size)
    page.emulate_media(color_scheme=scheme)
    page.goto(console.report(tmp_path))
    page.get_by_role("link", name="Outage: cell c1").click()
    expect(page.get_by_role("heading", name="Outage: cell c1")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="Acknowledge")).to_have_count(0)
    ground = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(re.search(r"\d+", ground)[0]) < 50) == (scheme == "dark")
    assert_accessible(page)
    page.locator("#incident").get_by_role("link", name="c1", exact=True).click()
    expect(page.get_by_role("heading", name="Cell c1", exact=True)).to_be_in_viewport()
    expect(page.locator("#page figure")).to_be_visible()
    assert_accessible(page)
