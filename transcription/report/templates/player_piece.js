// The player page's notes, and the names of pitches and times.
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
