// A playing page's notes, and the names of pitches and times.
// Times are seconds in the whole recording.
"use strict";

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const piece = JSON.parse(byId("piece").textContent);

const NAMES = ["C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B"];
const pitchName = (pitch) => NAMES[pitch % 12] + (Math.floor(pitch / 12) - 1);

function clock(secs) {
  const whole = Math.floor(secs);
  const two = (number) => String(number).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  const top = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`;
  return `${top}:${two(whole % 60)}`;
}

// The first index below `count` that passes the test, which all later ones pass too, or `count`.
function search(count, passes) {
  let [first, beyond] = [0, count];
  while (first < beyond) {
    const middle = (first + beyond) >> 1;
    if (passes(middle)) beyond = middle;
    else first = middle + 1;
  }
  return first;
}

// Notes in order of onset. With the latest offset so far beside each, a search finds those of any
// stretch of time, so a long piece costs no more to draw or play than a short one.
class Timeline {
  constructor(columns) {
    Object.assign(this, columns);
    let latest = 0;
    this.latestOffsets = this.offsets.map((offset) => (latest = Math.max(latest, offset)));
  }

  *between(from, to) {
    const first = search(this.onsets.length, (index) => this.latestOffsets[index] > from);
    for (let index = first; this.onsets[index] <= to; index++) {
      const [onset, offset] = [this.onsets[index], this.offsets[index]];
      const [pitch, velocity] = [this.pitches?.[index], this.velocities?.[index]];
      const bend = this.bends?.[index]?.length ? this.bends[index] : null;
      if (offset > from) yield { index, onset, offset, pitch, velocity, bend };
    }
  }

  // A moment just within the next chord or the one before, or `secs` if there is none.
  step(secs, direction) {
    const { onsets } = this;
    const gap = direction > 0 ? 0.01 : -0.07;
    const index = search(onsets.length, (at) => onsets[at] > secs + gap) - (direction < 0);
    return index in onsets ? Math.min(onsets[index] + 0.03, this.offsets[index] - 0.002) : secs;
  }
}

const notes = new Timeline(piece.notes);
