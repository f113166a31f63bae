"""Works a stepper in the browser as a user does, and reads what it shows."""

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

PHONE, DESKTOP = (390, 844), (1366, 768)
PROJECTOR, OLD_PROJECTOR = (1920, 1080), (1024, 768)

_GEOMETRY = """
const root = arguments[0];
const all = (selector) => [...root.querySelectorAll(selector)];
const box = (element) => element.getBoundingClientRect();
const inside = (a, b) =>
    a.left >= b.left - 1 && a.right <= b.right + 1
    && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const problems = () => {
    const [picture, cards] = [box(all('.ag-picture')[0]), all('.ag-card, .ag-loop')];
    const covers = all('.ag-tools, .ag-overview').filter((x) => x.style.visibility !== 'hidden');
    const boxes = cards.map(box);
    const found = [];
    cards.forEach((card, i) => {
        const say = (what) => found.push(what + ': ' + card.textContent);
        if ([...card.querySelectorAll('b, span, small')].some((x) => !inside(box(x), boxes[i])))
            say('text leaves its box');
        /* What is brought closer lies over the rest, but over nothing that is lit. */
        const counts = (a, b) => !a.matches('.ag-pinned') || b.matches('.ag-lit, .ag-near');
        const clashes = (j) => counts(card, cards[j]) && counts(cards[j], card);
        if (boxes.some((other, j) => j > i && meet(boxes[i], other) && clashes(j)))
            say('boxes overlap');
        if (!card.matches('.ag-lit, .ag-near')) return;
        if (!inside(boxes[i], picture)) say('out of view');
        if (covers.some((cover) => meet(box(cover), boxes[i]))) say('covered');
    });
    if (all('.ag-canvas > .ag-lit').length !== 1) found.push('not one box is lit');
    if (/NaN|undefined/.test(all('.ag-lines')[0].innerHTML.replace(/>[^<]*/g, '')))
        found.push('a line has no place');
    const where = all('.ag-words > div')[0].textContent;
    return found.map((text) => text + ' at ' + where);
};
"""
# Moving the picture takes a moment, which the tests do not wait for.
_SETTLE = "document.getAnimations().filter((x) => x.transitionProperty).forEach((x) => x.finish());"


def resize(browser, screen):
    size = dict(zip(("width", "height"), screen, strict=True))
    options = {"deviceScaleFactor": 1, "mobile": screen == PHONE}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size | options)


class Player:
    def __init__(self, element):
        self.element, self.browser = element, element.parent

    def every(self, selector):
        self.browser.execute_script(_SETTLE)
        return self.element.find_elements("css selector", selector)

    def one(self, selector):
        (element,) = self.every(selector)
        return element

    def run(self, code, *arguments):
        return self.browser.execute_script(_GEOMETRY + _SETTLE + code, self.element, *arguments)

    def press(self, *keys):
        """The keys go to whatever has the focus."""
        ActionChains(self.browser).send_keys(*keys).perform()

    def wait_until(self, holds):
        WebDriverWait(self, 30, 0.05).until(holds)

    def find(self, name):
        self.one(".ag-find").click()
        self.one(".ag-search input").send_keys(name, Keys.ENTER)

    def card(self, start):
        found = (x for x in self.every(".ag-canvas > div") if x.text.startswith(start))
        return next(found)

    @property
    def position(self):
        return int(self.one(".ag-counter").text.split()[0])

    @property
    def count(self):
        return int(self.one(".ag-counter").text.split()[-1])

    @property
    def line(self):
        return " ".join(self.every(".ag-words > div:not(.ag-further)")[0].text.split())

    @property
    def titles(self):
        return self.run("return all('.ag-title').map((x) => x.textContent)")

    @property
    def gradients(self):
        return self.run(
            """return Object.fromEntries(all('.ag-grad').map((x) =>
            [x.closest('.ag-card').querySelector('.ag-title').textContent, x.textContent]))"""
        )

    @property
    def text_size(self):
        """That of a box's heading on the screen, in pixels."""
        return self.run(
            """const title = all('.ag-card .ag-title')[0], card = title.closest('.ag-card');
            const scale = box(card).width / card.offsetWidth;
            return parseFloat(getComputedStyle(title).fontSize) * scale"""
        )

    def is_on_screen(self, selector):
        return self.run(
            """const screen = {left: 0, top: 0, right: innerWidth, bottom: innerHeight};
            return all(arguments[1]).length > 0 && all(arguments[1]).every((element) => {
                const at = box(element);
                const top = document.elementFromPoint(at.x + at.width / 2, at.y + at.height / 2);
                return inside(at, screen) && element.contains(top);
            })""",
            selector,
        )

    def problems(self):
        return self.run("return problems()")

    def problems_on_the_way(self, steps, toggling=0):
        """Go through the page in that many moves, and after every so many open or close a node."""
        return self.run(
            """const [slider] = all('.ag-slider'), found = [];
            for (let move = 0; move < arguments[1]; move++) {
                if (arguments[2] && move % arguments[2] === 0) {
                    const toggles = all('.ag-toggle');
                    const closed = toggles.filter((x) => x.title.startsWith('Open'));
                    const choice = move % (3 * arguments[2]) && closed.length ? closed : toggles;
                    choice[(7 * move) % choice.length]?.click();
                }
                slider.value = Math.round((move * slider.max) / (arguments[1] - 1));
                slider.oninput();"""
            + _SETTLE
            + "found.push(...problems()); } return found",
            steps,
            toggling,
        )
