"""Chromium on an exported page, used as a person would use it."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness.program import PATIENCE


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync disable-smooth-scrolling window-size=1300,1400"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    driver.set_script_timeout(PATIENCE)
    return driver


class Page:
    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)"
        return self.run(script, selector)

    def shown(self, selector):
        """The text that can be seen there."""
        return self.run("return document.querySelector(arguments[0]).innerText", selector)

    def rows(self, selector):
        """Those of a table, by their headings."""
        script = """return [...document.querySelectorAll(arguments[0] + ' tr')]
            .map(row => [...row.cells].map(cell => cell.textContent))"""
        headings, *rows = self.run(script, selector) or [[]]
        return [dict(zip(headings, row)) for row in rows]

    def column(self, selector, heading):
        return [row[heading] for row in self.rows(selector)]

    def find(self, selector, text=None):
        script = """return [...document.querySelectorAll(arguments[0])]
            .find(node => arguments[1] === null || node.textContent === arguments[1])"""
        node = self.run(script, selector, text)
        assert node, f"no {selector} with {text!r}"
        return node

    def reach(self, selector, text=None):
        """Scrolls to it, clear of the bar at the top."""
        node = self.find(selector, text)
        self.run("arguments[0].scrollIntoView({block: 'center'})", node)
        return node

    def click(self, selector, text=None):
        self.reach(selector, text).click()

    def type(self, name, text):
        """Over what the field holds."""
        field = self.driver.find_element(By.ID, name)
        self.run("arguments[0].focus(); arguments[0].select?.()", field)
        self.press(text)

    def press(self, *keys):
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def point(self, selector, across=0.5):
        """Gives actions that begin with the pointer at that part of its width."""
        node = self.reach(selector)
        offset = round((across - 0.5) * node.size["width"])
        return ActionChains(self.driver, duration=0).move_to_element_with_offset(node, offset, 0)

    def tip(self, selector, across=0.5):
        self.point(selector, across).perform()
        return self.shown("#tip").splitlines()

    def drag(self, selector, start, end):
        distance = round((end - start) * self.find(selector).size["width"])
        self.point(selector, start).click_and_hold().move_by_offset(distance, 0).release().perform()

    def travel(self, steps):
        """Back or forward, until the page has heard of it."""
        script = "addEventListener('popstate', () => arguments[1](), {once: true}); history.go(arguments[0])"
        self.driver.execute_async_script(script, steps)

    def resize(self, width, height):
        metrics = dict(width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
