// A playing page's controls. There is one clock, which the view and the synthesizers follow: the
// audio element, also while it is muted. The page's own script then defines `view`, which has:
//   draw(secs), reveal(secs), zoom(factor, secs), describe(secs): the text for the status line,
//   and step(secs, direction): where an arrow key leads.

// Stands in for the audio element where there is no recording.
class Stopwatch extends EventTarget {
  paused = true;
  #secs = 0;
  #since = 0;
  #rate = 1;

  get duration() {
    return piece.end - piece.start;
  }

  get currentTime() {
    const running = this.paused ? 0 : ((performance.now() - this.#since) / 1000) * this.#rate;
    return Math.min(this.#secs + running, this.duration);
  }

  set currentTime(secs) {
    [this.#secs, this.#since] = [secs, performance.now()];
  }

  get playbackRate() {
    return this.#rate;
  }

  set playbackRate(rate) {
    [this.currentTime, this.#rate] = [this.currentTime, rate];
  }

  get ended() {
    return this.currentTime >= this.duration;
  }

  async play() {
    [this.currentTime, this.paused] = [this.ended ? 0 : this.currentTime, false];
    this.dispatchEvent(new Event("playing"));
  }

  pause() {
    [this.currentTime, this.paused] = [this.currentTime, true];
    this.dispatchEvent(new Event("pause"));
  }
}

const audio = byId("recording") ?? new Stopwatch();
const now = () => piece.start + audio.currentTime;
const chosen = (name) => document.querySelector(`#${name} :checked`)?.value;
let synthesizers = null; // Browsers allow sound only after a click.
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

function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function redraw() {
  if (isDrawPending) return;
  isDrawPending = true;
  requestAnimationFrame(() => {
    isDrawPending = false;
    view.draw(now());
    byId("position").value = now();
    byId("position").ariaValueText = clock(now());
    byId("status").ariaLive = audio.paused ? "polite" : "off"; // Or it would talk over the music.
    setText("status", view.describe(now()));
    setText("clock", `${clock(now())} / ${clock(piece.end)}`);
    setText("play", audio.paused ? "Play" : "Pause");
    if (!audio.paused) redraw();
  });
}

// It reads the controls each time, since after Back a browser restores them without any event.
function sound() {
  const [heard, speed] = [chosen("hear") ?? "both", Number(chosen("speed"))];
  if (audio.playbackRate !== speed) audio.playbackRate = speed;
  if (audio.ended && !audio.paused) audio.pause();
  audio.muted = heard === "transcription";
  for (const [name, synthesizer] of Object.entries(synthesizers ?? {})) {
    if (audio.paused || audio.seeking || ![name, "both"].includes(heard)) synthesizer.silence();
    else synthesizer.follow(now(), speed);
  }
}

function seek(secs) {
  const target = clamp(secs, piece.start, piece.end);
  audio.currentTime = target - piece.start;
  for (const synthesizer of Object.values(synthesizers ?? {})) synthesizer.silence();
  view.reveal(target);
  redraw();
}

function play() {
  if (!synthesizers) {
    const context = new AudioContext();
    synthesizers = { transcription: new Synthesizer(context, notes) };
    if (piece.performed) {
      synthesizers.recording = new Synthesizer(context, new Timeline(piece.performed));
    }
  }
  synthesizers.transcription.context.resume();
  audio.play().catch(() => {}); // The error event tells of what matters.
}

const playOrPause = () => (audio.paused ? play() : audio.pause());

function zoom(factor) {
  view.zoom(factor, now());
  redraw();
}

byId("play").onclick = playOrPause;
byId("position").oninput = (event) => seek(event.target.valueAsNumber);
byId("zoom-in").onclick = () => zoom(1.25);
byId("zoom-out").onclick = () => zoom(1 / 1.25);
document.onchange = sound;

// Space and the left and right arrows never go to a control. Those have Enter, and up and down.
document.onkeydown = document.onkeyup = (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1, " ": 0 }[event.key];
  if (direction === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (event.type === "keyup") return;
  if (direction) seek((event.shiftKey ? notes : view).step(now(), direction));
  else if (!event.repeat) playOrPause();
};

for (const name of ["playing", "pause", "seeked", "ratechange"]) {
  audio.addEventListener(name, () => {
    sound();
    redraw();
  });
}
audio.onerror = () => {
  // Firefox reports a missing sound device as an error in decoding.
  const problem = audio.error.code === MediaError.MEDIA_ERR_SRC_NOT_SUPPORTED
    ? "This browser can't play MP3."
    : "The sound can't be played. Check the speakers or headphones, and reload the page.";
  setText("problem", piece.end === piece.start ? "The recording is empty." : problem);
};
addEventListener("pagehide", () => {
  audio.pause();
  sound();
});
addEventListener("pageshow", redraw);

Object.assign(byId("position"), { min: piece.start, max: piece.end });
setInterval(sound, 50);
if (byId("recording")) loadRecording();
