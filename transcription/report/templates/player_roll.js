// The player's view of a transcription: the part of its piano roll that is in view, on a canvas.

class Roll {
  static KEYS_WIDTH = 34;
  static RULER_HEIGHT = 20;
  static PEDAL_HEIGHT = notes.pedal.length ? 16 : 0;
  static FEWEST_KEYS = 25;

  constructor(canvas) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.pixelsPerSec = canvas.clientWidth < 600 ? 60 : 90;
    this.leftSecs = piece.start;
    const pitches = notes.pitches.length ? [...new Set(notes.pitches)] : [60];
    const [low, high] = [Math.min(...pitches), Math.max(...pitches)];
    const spare = Math.max(2, Math.ceil((Roll.FEWEST_KEYS - (high - low)) / 2));
    [this.lowest, this.highest] = [Math.max(low - spare, 0), high + spare];
    this.drag = null;
    this.listen();
    new ResizeObserver(redraw).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  }

  listen() {
    const { canvas } = this;
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      this.drag = { x: event.offsetX, leftSecs: this.leftSecs, hasMoved: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const { drag } = this;
      const note = this.noteAt(event.offsetX, event.offsetY);
      canvas.title = note ? `${pitchName(note.pitch)}, velocity ${note.velocity}` : "";
      if (drag && (drag.hasMoved ||= Math.abs(event.offsetX - drag.x) > 6)) {
        this.scrollTo(drag.leftSecs - (event.offsetX - drag.x) / this.pixelsPerSec);
        redraw();
      }
    };
    canvas.onpointerup = (event) => {
      if (this.drag && !this.drag.hasMoved) seek(this.secsAt(event.offsetX));
      // While it plays the roll follows the sound, so dragging it takes the sound along.
      else if (this.drag && !audio.paused) seek(this.leftSecs + this.shownSecs / 3);
      this.drag = null;
    };
    canvas.onpointercancel = () => (this.drag = null);
    canvas.onwheel = (event) => {
      if (event.ctrlKey) return; // The browser's own zoom.
      event.preventDefault();
      this.scrollTo(this.leftSecs + (event.deltaX || event.deltaY) / this.pixelsPerSec);
      redraw();
    };
  }

  reveal(secs) {
    if (!this.shows(secs)) this.follow(secs);
  }

  step(secs, direction) {
    return secs + 5 * direction;
  }

  zoom(factor, secs) {
    const centre = this.shows(secs) ? secs : this.leftSecs + this.shownSecs / 3;
    this.pixelsPerSec = clamp(this.pixelsPerSec * factor ** 2, 4, 600);
    this.follow(centre);
  }

  describe(secs) {
    const pitches = [...notes.between(secs, secs)].map((note) => note.pitch);
    return `Sounding: ${pitches.sort((a, b) => a - b).map(pitchName).join(" ") || "nothing"}`;
  }

  get shownSecs() {
    return (this.canvas.clientWidth - Roll.KEYS_WIDTH) / this.pixelsPerSec;
  }

  get floor() {
    return this.canvas.clientHeight - Roll.RULER_HEIGHT - Roll.PEDAL_HEIGHT;
  }

  get keyHeight() {
    return this.floor / (this.highest - this.lowest + 1);
  }

  x(secs) {
    return Roll.KEYS_WIDTH + (secs - this.leftSecs) * this.pixelsPerSec;
  }

  y(pitch) {
    return (this.highest - pitch) * this.keyHeight;
  }

  secsAt(x) {
    return this.leftSecs + Math.max(x - Roll.KEYS_WIDTH, 0) / this.pixelsPerSec;
  }

  noteAt(x, y) {
    const pitch = this.highest - Math.floor(y / this.keyHeight);
    const secs = this.secsAt(x);
    return [...notes.between(secs, secs)].find((note) => note.pitch === pitch);
  }

  scrollTo(leftSecs) {
    this.leftSecs = clamp(leftSecs, piece.start, piece.end - this.shownSecs);
  }

  // Keeps what has just sounded and what comes next in view.
  follow(secs) {
    this.scrollTo(secs - this.shownSecs / 3);
  }

  shows(secs) {
    return secs >= this.leftSecs && secs <= this.leftSecs + this.shownSecs;
  }

  draw(secs) {
    const { canvas, pen } = this;
    if (!audio.paused && !this.drag) this.follow(secs);
    const style = getComputedStyle(canvas);
    const names = ["paper", "shade", "line", "edge", "faint", "soft", "accent", "warm"];
    this.colours = Object.fromEntries(names.map((x) => [x, style.getPropertyValue(`--${x}`)]));
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    canvas.width = Math.round(width * devicePixelRatio); // Which also clears it.
    canvas.height = Math.round(height * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.drawGrid(width, height);
    const sounding = this.drawNotes(secs);
    this.drawKeys(height, sounding);
    if (this.shows(secs)) this.box("warm", this.x(secs) - 1, 0, 2, height);
  }

  drawGrid(width, height) {
    for (let pitch = this.lowest; pitch <= this.highest; pitch++) {
      if (NAMES[pitch % 12].endsWith("#")) {
        this.box("shade", 0, this.y(pitch), width, this.keyHeight);
      }
      if (pitch % 12 === 0) this.box("line", 0, this.y(pitch - 1) - 0.5, width, 1);
    }
    const step = [1, 2, 5, 10, 30].find((secs) => secs * this.pixelsPerSec >= 56) ?? 60;
    for (let tick = Math.floor(this.leftSecs / step) * step; this.x(tick) < width; tick += step) {
      this.box("line", this.x(tick), 0, 1, height);
      this.label(clock(tick), this.x(tick) + 4, height - Roll.RULER_HEIGHT / 2);
    }
  }

  // Returns the pitches that sound at `secs`.
  drawNotes(secs) {
    const [from, to] = [this.leftSecs, this.leftSecs + this.shownSecs];
    const sounding = new Set();
    for (const note of notes.between(from, to)) {
      const sounds = note.onset <= secs && secs < note.offset;
      if (sounds) sounding.add(note.pitch);
      this.drawNote(note, sounds);
    }
    for (const [down, up] of notes.pedal) {
      const width = (up - down) * this.pixelsPerSec;
      if (up > from && down < to) this.box("faint", this.x(down), this.floor + 6, width, 5);
    }
    return sounding;
  }

  // A bent note is its curve, over a pale bar at its key.
  drawNote({ onset, offset, pitch, velocity, bend }, sounds) {
    const { pen } = this;
    const colour = sounds ? "warm" : "accent";
    // Ending a little early keeps repeated notes apart.
    const width = Math.max((offset - onset) * this.pixelsPerSec - 1.5, 3);
    const place = [this.x(onset), this.y(pitch), width, Math.max(this.keyHeight - 1, 3)];
    this.box("soft", ...place);
    if (!bend) {
      pen.globalAlpha = sounds ? 1 : velocity / 127;
      this.box(colour, ...place);
      pen.globalAlpha = 1;
      return;
    }
    pen.beginPath();
    bend.forEach((cents, index) => {
      pen.lineTo(this.x(onset + index * notes.bendStep), this.y(pitch - 0.5 + cents / 100) - 0.5);
    });
    Object.assign(pen, { strokeStyle: this.colours[colour], lineWidth: 2, lineJoin: "round" });
    pen.stroke();
  }

  drawKeys(height, sounding) {
    const width = Roll.KEYS_WIDTH;
    this.box("paper", 0, 0, width, height);
    for (let pitch = this.lowest; pitch <= this.highest; pitch++) {
      const top = this.y(pitch);
      if (sounding.has(pitch)) this.box("warm", 20, top, width - 20, this.keyHeight);
      else if (NAMES[pitch % 12].endsWith("#")) this.box("faint", 20, top, 9, this.keyHeight);
      if (pitch % 12 === 0) this.label(pitchName(pitch), 2, top + this.keyHeight / 2);
    }
    this.box("edge", width - 1, 0, 1, this.floor);
    if (notes.pedal.length) this.label("pedal", 2, this.floor + 9);
  }

  box(colour, ...place) {
    this.pen.fillStyle = this.colours[colour];
    this.pen.fillRect(...place);
  }

  label(text, x, y) {
    this.pen.fillStyle = this.colours.faint;
    this.pen.fillText(text, x, y);
  }
}

const view = new Roll(byId("roll"));
