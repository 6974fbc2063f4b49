// The player page's controls. The audio element is the one clock: the roll and the synthesizer
// follow it, also while it is muted.

const audio = byId("recording");
const now = () => piece.start + audio.currentTime;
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
