"""`report.html`, as `sealroom run` writes it and a browser shows it."""

import shutil

import pytest
from harness import TOY_PROTOCOL, sealroom
from report.browsing import rows, text
from report.samples import ARGUMENTS, NASTY, installed_as_toy

from sealroom._base.encoding import sha256


def written_again(toy_run, folder, env):
    shutil.copytree(toy_run, folder, ignore=shutil.ignore_patterns("roles", "report.html"))
    done = sealroom("run", *ARGUMENTS, "--dir", folder, env=env)
    assert str(folder / "report.html") in done.stdout
    return done


@pytest.fixture(scope="module")
def illustrated(toy_run, with_figures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("illustrated") / "run"
    assert written_again(toy_run, folder, with_figures).stderr == ""
    return (folder / "report.html").as_uri()


def test_a_study_without_figures_gets_a_whole_report(page, toy_run):
    page.goto((toy_run / "report.html").as_uri())
    assert page.inner_text(".verdict .word") == "GO"
    assert page.inner_text(".explanation") == "4 fits found the slope."
    assert text(page, ".question") == "Recover a hidden slope"
    assert text(page, ".design") == "This run has 7 fits of 2 arms (asker, learner), on 5 datasets."
    assert rows(page, "#criteria") == [
        ["replicas_agree Figure 1 Figure 2", "yes", "yes", "met"],
        ["exact_fits Figure 1 Figure 2", "4", "≥ 4", "met"],
    ]
    assert text(page, "#verdict #figure-1 h3") == "Figure 1. Scores on development data"
    stages = [row[:2] for row in rows(page, "#timeline")]
    assert stages == [["Pilot", "2"], ["Agreement", "1"], ["Development", "6"], ["Freeze", "4"], ["Confirmation", "6"]]
    assert [row[:3] for row in rows(page, "#budgets")] == [["labels", "41", "7 of 7"], ["oracle_calls", "9", "3 of 3"]]
    assert page.locator("#fits dt").all_inner_texts() == ["Replay on any CPU", "Runtime"]
    assert (len(rows(page, "#fits")), page.locator("#fits a").count()) == (7, 0)
    assert page.locator("#verify pre").first.inner_text().startswith("pip install")
    assert (toy_run / "evidence" / "checkpoint").read_text() in page.text_content("#verify")


def test_what_weakens_a_result_is_flagged_beside_the_verdict(page, toy_run):
    page.goto((toy_run / "report.html").as_uri())
    flags = set(page.locator(".flags .label").all_text_contents())
    assert flags - {"no sandbox"} == {"exploratory", "amended", "prior inputs"}
    assert ("no sandbox" in flags) != page.inner_text("#isolation p").startswith("Sandboxed")
    assert page.locator("#amendments .label").all_text_contents() == ["before results", "after results"]
    assert sha256(TOY_PROTOCOL.read_bytes()) in page.inner_text("#inputs")
    trust = text(page, "#trust")
    assert all(
        words in trust for words in ("local stand-ins", "did not come before all results", "older than the ledger")
    )
    assert not any(words in trust for words in ("puts the rules before", "NIST"))


def test_it_loads_nothing_and_text_stays_text(page, illustrated):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(illustrated)
    assert [url for url in requests if not url.startswith("data:")] == [illustrated]
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert page.title().startswith(NASTY)
    places = ["h1", "#amendments", "#protocol", ".plot h3", ".plot h4", ".plot .legend", ".panel svg", ".table td"]
    for place in [*places, ".note", ".track .legend", ".scrubber label"]:
        assert NASTY in page.text_content(place), place


def test_the_security_policy_stops_a_script_that_is_not_ours(browser, toy_run, tmp_path):
    html = (toy_run / "report.html").read_text().replace("<main>", "<main><script>window.ran = true</script>")
    (tmp_path / "edited.html").write_text(html)
    with browser.new_context() as context:
        page = context.new_page()
        page.goto((tmp_path / "edited.html").as_uri())
        assert page.locator("script").count() == 2
        assert page.evaluate("window.ran") is None


def test_figures_show_their_values(page, illustrated):
    page.goto(illustrated)
    assert {"1", "10", "100", "1,000"} <= set(page.locator(".panel text").all_text_contents())
    assert rows(page, ".table") == [[NASTY, "0.1235"], ["unknown", "\N{EN DASH}"]]
    assert page.locator("figure .label").all_text_contents() == [NASTY, "diagnostic", "demonstration"]


def test_the_scrubber_follows_the_keyboard_and_the_pointer(page, illustrated):
    page.goto(illustrated)
    readings = page.locator(".scrubber output")
    page.press(".scrubber input", "ArrowRight")
    assert readings.all_inner_texts() == ["0.51", "0.49", "no", "\N{EN DASH}", "2", f"2 {NASTY}"]
    page.press(".scrubber input", "End")
    assert readings.all_inner_texts()[2:5] == ["yes", "149.8", "600"]
    page.click(".lines .strip")
    assert abs(int(readings.all_inner_texts()[4]) - 300) <= 1
    strip, cursor = (page.locator(f".lines {part}").bounding_box() for part in (".strip", ".cursor"))
    assert cursor["x"] + cursor["width"] / 2 == pytest.approx(strip["x"] + strip["width"] / 2, abs=3)


def test_it_fits_a_phone(page, illustrated):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(illustrated)
    page.locator("details").evaluate_all("parts => parts.forEach(part => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.click(".contents >> text=How to verify")
    contents, heading = (page.locator(part).bounding_box() for part in (".contents", "#verify h2"))
    assert 0 <= contents["y"] < contents["y"] + contents["height"] <= heading["y"] < 740


def test_back_and_reload_keep_the_slider_with_its_plots_and_what_was_unfolded(page, illustrated, toy_run):
    page.goto(illustrated)
    page.fill(".scrubber input", "250")
    page.click("#protocol summary >> text=training")
    page.wait_for_function("() => history.state?.open['protocol/training']")
    page.goto((toy_run / "report.html").as_uri())
    for come_back in page.go_back, page.reload:
        come_back()
        page.wait_for_selector(".scrubber label b:has-text('Round 251')")  # The page's script may not have run yet.
        assert page.input_value(".scrubber input") == "250"
        assert page.locator(".cursor").first.get_attribute("transform") == "translate(250)"
        assert text(page, "#protocol details[open] > summary") == "training"


def test_a_fault_in_the_figures_costs_only_the_later_figures(page, toy_run, tmp_path):
    done = written_again(toy_run, tmp_path / "run", installed_as_toy("BROKEN", tmp_path))
    assert "Verdict: GO" in done.stdout
    assert "in broken" in done.stderr
    page.goto((tmp_path / "run" / "report.html").as_uri())
    assert page.inner_text(".verdict .word") == "GO"
    assert "This much was drawn." in page.inner_text("#figures")
    assert f"ValueError: {NASTY}" in page.inner_text(".fault")
