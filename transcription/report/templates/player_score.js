// The player's view of an engraved score. A bar here is one playing of a printed measure.

class Score extends EventTarget {
  // A bar is entered this early, so that its first notes are heard whole.
  static LEAD_SECS = 0.05;

  constructor(element, { bars, heads }) {
    super();
    Object.assign(this, { element, bars, heads: new Timeline(heads) });
    this.sheets = [...element.children];
    this.current = null; // The index of the bar.
    this.lit = new Set();
    const near = new IntersectionObserver((entries) => {
      for (const entry of entries) if (entry.isIntersecting) this.show(entry.target);
    }, { rootMargin: "100%" });
    for (const sheet of this.sheets) near.observe(sheet);
    this.show(this.sheets[0]);
    // On a narrow screen, start at the staves and not at the paper's margin.
    element.scrollLeft = 0.05 * element.scrollWidth;
    addEventListener("beforeprint", () => this.sheets.forEach((sheet) => this.show(sheet)));
    element.onclick = (event) => {
      const outline = event.target.closest(".bar")?.firstElementChild;
      if (outline) this.hear(this.playingOf(Number(outline.id.slice("bar-".length))));
    };
  }

  // The text is the SVG that the page was written with, in which the score's own text is escaped.
  show(sheet) {
    if (sheet?.firstChild.localName === "noscript") sheet.innerHTML = sheet.textContent;
  }

  barAt(secs) {
    const isLater = (index) => this.bars[index].start > secs + Score.LEAD_SECS + 0.01;
    return Math.max(search(this.bars.length, isLater) - 1, 0);
  }

  // Of the times that a measure is played: the nearest, or the next if it was just clicked.
  playingOf(measure) {
    const all = [...this.bars.keys()].filter((index) => this.bars[index].measure === measure);
    const distance = (index) => Math.abs(index - this.current);
    const nearest = all.reduce((best, index) => (distance(index) < distance(best) ? index : best));
    const isAgain = nearest === this.current && nearest === this.clicked;
    return (this.clicked = isAgain ? all[(all.indexOf(nearest) + 1) % all.length] : nearest);
  }

  hear(index) {
    seek(this.bars[index].start - Score.LEAD_SECS);
    play();
  }

  outline(index) {
    if (index === null) return null;
    this.show(this.sheets[this.bars[index].sheet]);
    return byId(`bar-${this.bars[index].measure}`);
  }

  step(secs, direction) {
    const { start } = this.bars[this.barAt(secs)];
    const index = direction > 0
      ? search(this.bars.length, (at) => this.bars[at].start > start + 0.01)
      : Math.max(search(this.bars.length, (at) => this.bars[at].start >= start - 0.01) - 1, 0);
    return index in this.bars ? this.bars[index].start - Score.LEAD_SECS : secs;
  }

  describe(secs) {
    return this.bars[this.barAt(secs)].text;
  }

  zoom(factor, secs) {
    const { style } = this.element;
    const wasInView = this.isInView(this.outline(this.current));
    style.setProperty("--zoom", clamp((style.getPropertyValue("--zoom") || 1) * factor, 0.4, 3));
    if (wasInView) this.reveal(secs);
  }

  isInView(outline) {
    const box = outline?.getBoundingClientRect();
    return box?.bottom > 0 && box.top < byId("transport").offsetTop;
  }

  reveal(secs) {
    const box = this.outline(this.barAt(secs))?.getBoundingClientRect();
    if (!box) return;
    const [frame, floor] = [this.element.getBoundingClientRect(), byId("transport").offsetTop];
    if (box.left < frame.left || box.right > frame.right) {
      this.element.scrollLeft += box.left - frame.left - 16;
    }
    if (box.top < 0 || box.bottom > floor - 30) {
      scrollBy(0, box.top - clamp(floor - box.height, 0, floor / 6));
    }
  }

  draw(secs) {
    const index = this.barAt(secs);
    if (index !== this.current) {
      const last = this.outline(this.current);
      // A reader who has scrolled away is left there.
      if (!audio.paused && this.isInView(last)) this.reveal(secs);
      last?.classList.remove("current");
      this.outline(index)?.classList.add("current");
      this.current = index;
      this.dispatchEvent(new Event("change"));
    }
    const at = secs + (audio.paused ? Score.LEAD_SECS : 0);
    const lit = new Set([...this.heads.between(at, at)].map((x) => this.heads.numbers[x.index]));
    for (const number of [...this.lit, ...lit]) {
      byId(`note-${number}`)?.classList.toggle("sounding", lit.has(number));
    }
    this.lit = lit;
  }
}

const view = new Score(byId("score"), JSON.parse(byId("bars-and-heads").textContent));
// Play, pressed with the score out of view, brings it back.
audio.addEventListener("playing", () => view.reveal(now()));
