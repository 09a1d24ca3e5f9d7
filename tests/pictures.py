"""`make pictures`: redraws the PNG files in docs/images from the examples that they show.

A page's picture is named after the page, and shows a file that the examples above the picture write.
Install the font Carlito first, which LibreOffice shows in place of Calibri.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageChops, ImageOps
from playwright.sync_api import sync_playwright

import scalim_cli
from tests.conftest import ROOT, Project
from tests.test_docs import run_examples

SHOWN = {
    "tutorial-2-workbook": "out/sales-North.xlsx",
    "finishing": "out/invoices.xlsx",
    "pages": "out/pack.xlsx",
    "statements": "out/profit.xlsx",
    "templates": "out/board.xlsx",
    "html": "out/sales.html",
    "pdf": "out/statement-Harbour Café.pdf",
}
MARGIN = 20  # Pixels.
BACKDROP = "#DFE5E8"


def trimmed(image):
    paper = image.getpixel((0, 0))
    ink = ImageChops.difference(image, Image.new("RGB", image.size, paper)).getbbox()
    return ImageOps.expand(image.crop(ink), MARGIN, paper)


def printed(path, page=1, dpi=120):
    """One page of a PDF, or of a workbook as LibreOffice prints it, without its footer."""
    if path.suffix == ".xlsx":
        profile = f"-env:UserInstallation={(path.parent / 'profile').as_uri()}"
        command = ["soffice", profile, "--headless", "--convert-to", "pdf", "--outdir", path.parent, path]
        subprocess.run(command, check=True, capture_output=True)
    command = ["pdftoppm", "-png", "-singlefile", "-r", str(dpi), "-f", str(page)]
    subprocess.run([*command, path.with_suffix(".pdf"), path.parent / "page"], check=True)
    image = Image.open(path.parent / "page.png").convert("RGB")
    return trimmed(image.crop((0, 0, image.width, image.height - round(0.7 * dpi))))


def browsed(path, width=900, height=700, scheme="light"):
    """The first screen of a web page."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": width, "height": height}, color_scheme=scheme)
        tab.goto(path.as_uri())
        tab.screenshot(path=path.with_suffix(".png"))
    return Image.open(path.with_suffix(".png")).convert("RGB")


def page_picture(project, name):
    page = ROOT / f"docs/{name}.md"
    text = page.read_text(encoding="utf-8")
    run_examples(project, page, text[: text.index(f"(images/{name}.png)")])
    path = project / SHOWN[name]
    return trimmed(browsed(path)) if path.suffix == ".html" else printed(path)


def pack_picture(project):
    """The README's picture: two sheets of the example pack, beside its page on a phone."""
    pack = shutil.copytree(ROOT / "examples/pack", project / "pack", ignore=shutil.ignore_patterns("out"))
    scalim_cli.run(pack / "demand.yaml")
    width, phone, gap = 1260, 375, 12
    sheets = [printed(pack / "out/pack.xlsx", page, dpi=220) for page in (1, 2)]
    front, profit = (ImageOps.contain(sheet, (width, 2 * width), Image.LANCZOS) for sheet in sheets)
    height = front.height + gap + profit.height
    picture = Image.new("RGB", (width + phone + 3 * gap, height + 2 * gap), BACKDROP)
    picture.paste(front, (gap, gap))
    picture.paste(profit, (gap, front.height + 2 * gap))
    picture.paste(browsed(pack / "out/pack.html", phone, height, "dark"), (width + 2 * gap, gap))
    return picture


def main(names):
    for name in names or ["pack", *SHOWN]:
        with tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder))
            picture = pack_picture(project) if name == "pack" else page_picture(project, name)
        path = ROOT / f"docs/images/{name}.png"
        picture.quantize(32, Image.Quantize.MAXCOVERAGE, kmeans=1).save(path, optimize=True)
        print(f"{path.relative_to(ROOT)}: {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main(sys.argv[1:])
