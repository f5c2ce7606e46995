import re
import shutil

import pytest
from playwright.sync_api import expect

from cytocore.flow.simulation import write_study

PASSWORD = "a long enough password"
DROP = """async (zone, [name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture
def page(browser):
    """A page at laptop width, on which any error fails the test."""
    page, errors = browser.new_page(viewport={"width": 1366, "height": 768}), []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: message.type == "error" and errors.append(f"{page.url}: {message.text}"))
    page.on("pageerror", lambda error: errors.append(f"{page.url}: {error}"))
    yield page
    page.close()
    assert errors == []


def press(page, name):
    page.locator(".cp-page").get_by_text(name, exact=isinstance(name, str)).locator("visible=true").first.click()


def headline(page):
    page.wait_for_selector(".cp-headline")
    page.wait_for_load_state()
    return page.inner_text(".cp-headline")


def start_import(page, cohort, files):
    page.locator("#nav-sidebar").get_by_text("Data").first.click()
    page.get_by_role("link", name="Imports").first.click()
    page.locator("a[href$='add/']").last.click()
    page.get_by_label("Cohort", exact=True).fill(cohort)
    page.wait_for_load_state()
    page.get_by_label("Data files").set_input_files(files)


def test_a_manager_goes_from_a_zip_to_a_new_patients_report(worker, live_server, member, page, tmp_path):
    study, newcomer = tmp_path / "study", tmp_path / "newcomer"
    people = write_study(study, patients=25, events=300, seed=1)
    patient = next(person for person in people if person.subtype and person.label != "normal")
    code = f"SIM{patient.number:04}"
    newcomer.mkdir()
    for path in study.glob(f"{code}_*"):
        path.rename(newcomer / path.name)
    lines = [line for line in (study / "sheet.csv").read_text().splitlines() if code not in line]
    (study / "sheet.csv").unlink()
    label = lines[2].split(",")[3]
    lines[2] = lines[2].replace(label, "mistyped", 1)
    manager = member("manager")
    manager.set_password(PASSWORD)
    manager.save()

    page.goto(live_server.url)
    page.get_by_label("Username").fill(manager.username)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")

    start_import(page, "AML 2024", shutil.make_archive(study, "zip", study))
    page.locator("[data-zone=sheet]").evaluate(DROP, ["sheet.csv", "\n".join(lines)])
    expect(page.locator("[data-zone=sheet]")).to_contain_text("sheet.csv")
    press(page, "Upload and preview")
    assert headline(page) == "This cannot be imported yet."
    expect(page.locator(".cp-error:visible")).to_contain_text("sheet.csv, row 3: the label of patient")

    page.get_by_label("label, row 3").fill(label)
    page.get_by_label("Preset").select_option("dream6")
    press(page, "Preview again")
    page.wait_for_selector("[data-commit]")
    assert headline(page).startswith("Ready to import 192 files for 24 samples of 24 patients")
    press(page, "Import")
    press(page, "Open the cohort")
    assert headline(page) == "24 samples of 24 patients"
    assert "mistyped" not in page.inner_text(".cp-page")
    page.get_by_label("Colour by").select_option("site")
    expect(page.locator("[data-overview] img")).to_have_attribute("src", re.compile("colour=site"))
    expect(page.locator("[data-overview] img")).not_to_have_js_property("naturalWidth", 0, timeout=60_000)

    press(page, "Cross-validation")
    for box in page.locator("[name=methods]").all():
        box.set_checked(box.get_attribute("value") == "mean_lasso")
    press(page, "Start")
    assert "AUC" in headline(page)

    press(page, re.compile("^Train "))
    press(page, "Start")
    press(page, "Open the model")
    model_page = page.url

    start_import(page, "New patients", sorted(newcomer.iterdir()))
    press(page, "Upload and preview")
    page.wait_for_selector("[data-commit]")
    assert "8 files for 1 sample of 1 patient" in headline(page)
    press(page, "Import")
    press(page, "Open the cohort")

    page.goto(model_page)
    press(page, "Score samples")
    page.get_by_label("Cohort", exact=True).select_option(label="New patients")
    press(page, "Next")
    press(page, "Start")
    press(page, "Open the patient's report")
    page.wait_for_url("**/prediction/**")
    assert patient.label in headline(page)
    press(page, "Printable report")
    page.wait_for_url("**/report/")
    assert code in page.inner_text("body")
    assert "For research use only" in page.inner_text("body")
