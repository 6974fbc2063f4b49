// The page that player.py writes. The audio element is the one clock: the roll and the
// synthesizer follow it, also while it is muted. Times are seconds in the whole recording.
"use strict";

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const piece = JSON.parse(byId("piece").textContent);
const audio = byId("recording");
const now = () => piece.start + audio.currentTime;

const NAMES = ["C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B"];
const pitchName = (pitch) => NAMES[pitch % 12] + (Math.floor(pitch / 12) - 1);

function clock(secs) {
  const whole = Math.floor(secs);
  const two = (number) => String(number).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  const top = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`;
  return `${top}:${two(whole % 60)}`;
}

// The notes are in order of onset. With the latest offset so far beside each, a search finds those
// of any stretch of time, so a long piece costs no more to draw or play than a short one.
const latestOffsets = [];
for (const offset of piece.offsets) latestOffsets.push(Math.max(offset, latestOffsets.at(-1) ?? 0));

function* notesBetween(from, to) {
  let [first, beyond] = [0, latestOffsets.length];
  while (first < beyond) {
    const middle = (first + beyond) >> 1;
    if (latestOffsets[middle] > from) beyond = middle;
    else first = middle + 1;
  }
  for (let index = first; piece.onsets[index] < to; index++) {
    const [onset, offset] = [piece.onsets[index], piece.offsets[index]];
    const [pitch, velocity] = [piece.pitches[index], piece.velocities[index]];
    if (offset > from) yield { index, onset, offset, pitch, velocity };
  }
}

class Synthesizer {
  static AHEAD_SECS = 0.4;
  static TOLERATED_DRIFT_SECS = 0.04;
  static RELEASE_SECS = 0.03;

  constructor() {
    this.context = new AudioContext();
    // Many notes at once would otherwise clip.
    this.output = new DynamicsCompressorNode(this.context, { threshold: -10, ratio: 12 });
    this.output.connect(this.context.destination);
    const partials = [0, 1, 0.5, 0.3, 0.18, 0.1, 0.06, 0.03];
    this.wave = new PeriodicWave(this.context, { imag: partials });
    this.voices = new Map(); // By the note's index.
    this.anchor = null; // A time in the piece, and the context's time at which it sounds.
  }

  // Schedules the notes that are about to sound. Call it often while the audio element plays.
  follow(secs, speed) {
    // The audio element's time is that of what is being heard, and the context's runs ahead of it.
    const contextSecs = this.context.currentTime - (this.context.outputLatency ?? 0);
    if (this.anchor) {
      const drift = Math.abs(this.contextTime(secs) - contextSecs);
      if (speed !== this.anchor.speed) this.silence();
      // The voices stay, or each correction would be heard as their notes being struck again.
      else if (drift > Synthesizer.TOLERATED_DRIFT_SECS) this.anchor = null;
    }
    this.anchor ??= { secs, contextSecs, speed };
    for (const [index, voice] of this.voices) {
      if (voice.offset < secs - 1) this.voices.delete(index);
    }
    for (const note of notesBetween(secs, secs + Synthesizer.AHEAD_SECS * speed)) {
      if (!this.voices.has(note.index)) this.voices.set(note.index, this.strike(note));
    }
  }

  silence() {
    for (const { oscillator, envelope } of this.voices.values()) {
      envelope.gain.cancelScheduledValues(this.context.currentTime);
      envelope.gain.setTargetAtTime(0, this.context.currentTime, 0.005);
      oscillator.stop(this.context.currentTime + 0.03);
    }
    this.voices.clear();
    this.anchor = null;
  }

  contextTime(secs) {
    return this.anchor.contextSecs + (secs - this.anchor.secs) / this.anchor.speed;
  }

  // A note that began before the place where playing started joins in as far as it has decayed.
  strike({ onset, offset, pitch, velocity }) {
    const struck = this.contextTime(onset);
    const start = Math.max(struck, this.context.currentTime);
    const end = Math.max(this.contextTime(offset), start + 0.02);
    const decaySecs = 1.2 * 2 ** ((60 - pitch) / 24);
    const level = 0.3 * (velocity / 127) ** 1.5 * Math.exp((struck - start) / decaySecs);
    const frequency = 440 * 2 ** ((pitch - 69) / 12);
    const oscillator = new OscillatorNode(this.context, { frequency, periodicWave: this.wave });
    const envelope = new GainNode(this.context, { gain: 0 });
    envelope.gain.setValueAtTime(0, start);
    envelope.gain.linearRampToValueAtTime(level, start + 0.005);
    envelope.gain.setTargetAtTime(0, start + 0.005, decaySecs);
    envelope.gain.setTargetAtTime(0, end, Synthesizer.RELEASE_SECS);
    oscillator.connect(envelope).connect(this.output);
    oscillator.start(start);
    oscillator.stop(end + 8 * Synthesizer.RELEASE_SECS);
    return { oscillator, envelope, offset };
  }
}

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

const roll = new Roll(byId("roll"));
let synthesizer = null; // Browsers allow sound only after a click.
let drag = null;
let isDrawPending = false;

function loadRecording() {
  const parts = [...document.querySelectorAll("script.recording")].map((element) => {
    const text = atob(element.textContent);
    element.remove();
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    return bytes;
  });
  audio.src = URL.createObjectURL(new Blob(parts, { type: "audio/mpeg" }));
}

function redraw() {
  if (isDrawPending) return;
  isDrawPending = true;
  requestAnimationFrame(() => {
    isDrawPending = false;
    if (!audio.paused && !drag) roll.follow(now());
    roll.draw(now());
    byId("position").value = now();
    byId("position").ariaValueText = clock(now());
    byId("clock").textContent = `${clock(now())} / ${clock(piece.end)}`;
    byId("play").textContent = audio.paused ? "Play" : "Pause";
    if (!audio.paused) redraw();
  });
}

function sound() {
  const heard = document.querySelector("#hear :checked").value;
  audio.muted = heard === "transcription";
  if (audio.paused || audio.seeking || heard === "recording") synthesizer?.silence();
  else synthesizer?.follow(now(), audio.playbackRate);
}

function seek(secs) {
  const target = clamp(secs, piece.start, piece.end);
  audio.currentTime = target - piece.start;
  synthesizer?.silence();
  if (!roll.shows(target)) roll.follow(target);
  redraw();
}

function playOrPause() {
  synthesizer ??= new Synthesizer();
  synthesizer.context.resume();
  if (audio.paused) audio.play().catch(() => {}); // The error event tells of what matters.
  else audio.pause();
}

function zoom(factor) {
  const centre = roll.shows(now()) ? now() : roll.leftSecs + roll.shownSecs / 3;
  roll.pixelsPerSec = clamp(roll.pixelsPerSec * factor, 4, 600);
  roll.follow(centre);
  redraw();
}

byId("play").onclick = playOrPause;
byId("position").oninput = (event) => seek(event.target.valueAsNumber);
byId("hear").onchange = sound;
byId("speed").onchange = (event) => (audio.playbackRate = Number(event.target.value));
byId("zoom-in").onclick = () => zoom(1.5);
byId("zoom-out").onclick = () => zoom(1 / 1.5);

roll.canvas.onpointerdown = (event) => {
  if (event.button !== 0) return;
  drag = { x: event.offsetX, leftSecs: roll.leftSecs, hasMoved: false };
  roll.canvas.setPointerCapture(event.pointerId);
};
roll.canvas.onpointermove = (event) => {
  const note = roll.noteAt(event.offsetX, event.offsetY);
  roll.canvas.title = note ? `${pitchName(note.pitch)}, velocity ${note.velocity}` : "";
  if (drag && (drag.hasMoved ||= Math.abs(event.offsetX - drag.x) > 6)) {
    roll.scrollTo(drag.leftSecs - (event.offsetX - drag.x) / roll.pixelsPerSec);
    redraw();
  }
};
roll.canvas.onpointerup = (event) => {
  if (drag && !drag.hasMoved) seek(roll.secsAt(event.offsetX));
  // While it plays the roll follows the sound, so dragging it takes the sound along.
  else if (drag && !audio.paused) seek(roll.leftSecs + roll.shownSecs / 3);
  drag = null;
};
roll.canvas.onpointercancel = () => (drag = null);
roll.canvas.onwheel = (event) => {
  if (event.ctrlKey) return; // The browser's own zoom.
  event.preventDefault();
  roll.scrollTo(roll.leftSecs + (event.deltaX || event.deltaY) / roll.pixelsPerSec);
  redraw();
};

document.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const step = { ArrowLeft: -5, ArrowRight: 5 }[event.key];
  if (event.key === " " && !event.target.matches("button, select")) playOrPause();
  else if (step && !event.target.matches("[type=radio], select")) seek(now() + step);
  else return;
  event.preventDefault();
};

for (const name of ["playing", "pause", "seeked", "ratechange"]) {
  audio.addEventListener(name, () => {
    sound();
    redraw();
  });
}
audio.onerror = () => {
  const isEmpty = piece.end === piece.start;
  byId("problem").textContent = isEmpty ? "The recording is empty." : "This browser can't play MP3.";
};

Object.assign(byId("position"), { min: piece.start, max: piece.end });
const count = piece.pitches.length;
byId("facts").textContent = `${count.toLocaleString("en")} note${count === 1 ? "" : "s"}`;
new ResizeObserver(redraw).observe(roll.canvas);
setInterval(sound, 50);
loadRecording();
