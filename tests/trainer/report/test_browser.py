import pytest
from playwright.sync_api import expect

from tests.trainer.report.conftest import HOSTILE

UNDRAWN = "charts => charts.filter(chart => !chart.querySelector('.trace')).map(chart => chart.dataset.figure)"


@pytest.fixture
def open_quietly(page):
    """The test fails if the page logs anything, or asks for anything but itself."""
    noise = []

    def open_report(path):
        page.on("console", lambda message: noise.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
        page.goto(path.as_uri())

    yield open_report
    assert not noise


def test_every_chart_is_drawn_for_the_chosen_feeder_alone(page, open_quietly, report):
    open_quietly(report)
    expect(page.get_by_role("heading", name="Feeder town")).to_be_visible()
    page.get_by_role("link", name="mill").click()
    expect(page.get_by_role("heading", name="Feeder mill")).to_be_in_viewport()
    expect(page.locator("#feeder-1")).to_be_hidden()
    expect(page.locator("#feeder-1 svg")).to_have_count(0)
    charts = page.locator("#feeder-2 .chart")
    assert charts.count() >= 15
    assert charts.evaluate_all(UNDRAWN) == []


def test_it_fits_a_phone_and_prints_at_the_papers_width(page, open_quietly, report):
    page.set_viewport_size({"width": 390, "height": 800})
    open_quietly(report)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator("#feeder-1 [data-figure=leads] svg").first).to_have_attribute("width", "960")


def test_a_hostile_name_stays_text_and_odd_feeders_draw(page, open_quietly, awkward):
    open_quietly(awkward.bundle_path.with_name("report.html"))
    expect(page.locator("#feeder-1 h2.feeder")).to_have_text(f"Feeder {HOSTILE}")
    expect(page.locator("#feeder-1 .cleaning")).to_contain_text(HOSTILE)
    expect(page.locator("#method")).to_contain_text(HOSTILE)
    for number in range(1, 7):
        page.get_by_role("combobox").select_option(f"feeder-{number}")
        expect(page.locator(f"#feeder-{number}")).to_be_visible()
        assert page.locator(f"#feeder-{number} .chart").evaluate_all(UNDRAWN) == []
    assert page.locator("img").count() == 0
    assert page.evaluate("window.hacked") is None
