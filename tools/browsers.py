"""Chromium and WebKit under WebDriver, for the pages' tests and their benchmark."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

ENGINES = ("chromium", "webkit")
_PROGRAMS = {"chromium": ("chromium", "chromedriver"), "webkit": ("WebKitWebDriver", "Xvfb")}
_QUIET = ("background-networking", "component-update", "sync", "gpu", "quic", "dev-shm-usage")


def lacking(engine):
    missing = [name for name in _PROGRAMS[engine] if not shutil.which(name)]
    return f"{missing[0]} is not on the PATH" if missing else None


@contextlib.contextmanager
def started(engine, profile=None):
    """profile: a folder in which Chromium keeps its storage from one start to the next."""
    with contextlib.ExitStack() as stack:
        driver = _chromium(profile) if engine == "chromium" else _webkit(stack)
        stack.callback(driver.quit)
        driver.set_window_size(1000, 800)
        driver.set_script_timeout(120)
        yield driver


def _chromium(profile):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["--headless", "--no-first-run", *(f"--disable-{each}" for each in _QUIET)]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={profile}"] * bool(profile)
    for flag in [*flags, "--autoplay-policy=no-user-gesture-required"]:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def _webkit(stack):
    from selenium import webdriver

    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1280x1024x24"]
    screen = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    stack.enter_context(screen)
    stack.callback(screen.terminate)
    environment = os.environ | {
        "DISPLAY": f":{screen.stdout.readline().strip()}",
        "WEBKIT_DISABLE_COMPOSITING_MODE": "1",  # Without a GPU it would be emulated.
        "NO_AT_BRIDGE": "1",
    }
    options = webdriver.WebKitGTKOptions()
    options.binary_location = str(max(Path("/usr/lib").glob("*/webkit2gtk-*/MiniBrowser")))
    options.add_argument("--automation")
    options.add_argument("--autoplay-policy=allow")
    service = webdriver.WebKitGTKService(shutil.which("WebKitWebDriver"), env=environment)
    return webdriver.WebKitGTK(options, service)
