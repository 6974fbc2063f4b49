// Draws the part of the piece that is in view on a canvas.

class Roll {
  static KEYS_WIDTH = 34;
  static RULER_HEIGHT = 20;
  static PEDAL_HEIGHT = piece.pedal.length ? 16 : 0;
  static FEWEST_KEYS = 25;

  constructor(canvas) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.pixelsPerSec = canvas.clientWidth < 600 ? 60 : 90;
    this.leftSecs = piece.start;
    const pitches = piece.pitches.length ? [...new Set(piece.pitches)] : [60];
    const [low, high] = [Math.min(...pitches), Math.max(...pitches)];
    const spare = Math.max(2, Math.ceil((Roll.FEWEST_KEYS - (high - low)) / 2));
    [this.lowest, this.highest] = [Math.max(low - spare, 0), high + spare];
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
    return [...notesBetween(secs, secs)].find((note) => note.pitch === pitch);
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
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    canvas.width = Math.round(width * devicePixelRatio); // Which also clears it.
    canvas.height = Math.round(height * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.drawGrid(width, height);
    const sounding = this.drawNotes(secs);
    this.drawKeys(height, sounding);
    if (this.shows(secs)) this.box("#c2410c", this.x(secs) - 1, 0, 2, height);
  }

  drawGrid(width, height) {
    for (let pitch = this.lowest; pitch <= this.highest; pitch++) {
      if (NAMES[pitch % 12].endsWith("#")) {
        this.box("#f3f4f6", 0, this.y(pitch), width, this.keyHeight);
      }
      if (pitch % 12 === 0) this.box("#dde1e6", 0, this.y(pitch - 1) - 0.5, width, 1);
    }
    const step = [1, 2, 5, 10, 30].find((secs) => secs * this.pixelsPerSec >= 56) ?? 60;
    for (let tick = Math.floor(this.leftSecs / step) * step; this.x(tick) < width; tick += step) {
      this.box("#dde1e6", this.x(tick), 0, 1, height);
      this.label(clock(tick), this.x(tick) + 4, height - Roll.RULER_HEIGHT / 2);
    }
  }

  // Returns the pitches that sound at `secs`.
  drawNotes(secs) {
    const [from, to] = [this.leftSecs, this.leftSecs + this.shownSecs];
    const sounding = new Set();
    for (const { onset, offset, pitch, velocity } of notesBetween(from, to)) {
      const sounds = onset <= secs && secs < offset;
      if (sounds) sounding.add(pitch);
      const colour = sounds ? "#ea7a1a" : `hsl(210 65% ${78 - velocity * 0.45}%)`;
      // Ending a little early keeps repeated notes apart.
      const width = Math.max((offset - onset) * this.pixelsPerSec - 1.5, 1.5);
      this.box(colour, this.x(onset), this.y(pitch), width, Math.max(this.keyHeight - 1, 1));
    }
    for (const [down, up] of piece.pedal) {
      const width = (up - down) * this.pixelsPerSec;
      if (up > from && down < to) this.box("#667079", this.x(down), this.floor + 6, width, 5);
    }
    return sounding;
  }

  drawKeys(height, sounding) {
    const width = Roll.KEYS_WIDTH;
    this.box("white", 0, 0, width, height);
    for (let pitch = this.lowest; pitch <= this.highest; pitch++) {
      const top = this.y(pitch);
      if (sounding.has(pitch)) this.box("#ea7a1a", 20, top, width - 20, this.keyHeight);
      else if (NAMES[pitch % 12].endsWith("#")) this.box("#444b53", 20, top, 9, this.keyHeight);
      if (pitch % 12 === 0) this.label(pitchName(pitch), 2, top + this.keyHeight / 2);
    }
    this.box("#b9c0c8", width - 1, 0, 1, this.floor);
    if (piece.pedal.length) this.label("pedal", 2, this.floor + 9);
  }

  box(colour, ...place) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(...place);
  }

  label(text, x, y) {
    this.pen.fillStyle = "#5b656e";
    this.pen.fillText(text, x, y);
  }
}
