"""Reads a report as a person would, and as headless Chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

_QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)

# A report allows no script, so a page around it does the measuring.
_MEASURE = """<script>onload = () => {
  const found = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    text: page.body.textContent,
    tags: [...new Set([...page.querySelectorAll("*")].map(element => element.localName))],
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    charts: [...page.querySelectorAll("svg.chart")].map(svg => svg.getBoundingClientRect().width),
  }));
  document.body.textContent = JSON.stringify(found);
}</script>"""


def text_of(page):
    body = page[page.index("<body>") :]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", re.sub(r"</?b>", "", body))).split())


def chromium(folder, page, *flags):
    (file := folder / "shown.html").write_text(page, encoding="utf-8")
    unconfined = ["--no-sandbox"] * (os.geteuid() == 0)  # it refuses to start as root otherwise
    profile = f"--user-data-dir={folder / 'profile'}"
    command = [CHROMIUM, *_QUIET.split(), *unconfined, profile, *flags, file.as_uri()]
    return subprocess.run(command, capture_output=True, check=True, timeout=180).stdout.decode()


def laid_out(folder, pages_and_widths):
    frames = "".join(
        f'<iframe width="{width}" srcdoc="{html.escape(page)}"></iframe>'
        for page, width in pages_and_widths
    )
    dom = chromium(folder, f'<meta charset="utf-8">{_MEASURE}<body>{frames}', "--dump-dom")
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
