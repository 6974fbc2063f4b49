// Plays a `Timeline` of notes with Web Audio, in step with a clock that it is given.

class Synthesizer {
  static AHEAD_SECS = 0.4;
  static TOLERATED_DRIFT_SECS = 0.04;
  static RELEASE_SECS = 0.03;

  constructor(context, notes) {
    this.context = context;
    this.notes = notes;
    // Many notes at once would otherwise clip.
    this.output = new DynamicsCompressorNode(this.context, { threshold: -10, ratio: 12 });
    this.output.connect(this.context.destination);
    const partials = [0, 1, 0.5, 0.3, 0.18, 0.1, 0.06, 0.03];
    this.wave = new PeriodicWave(this.context, { imag: partials });
    this.voices = new Map(); // By the note's index.
    this.anchor = null; // A time in the piece, and the context's time at which it sounds.
  }

  // Schedules the notes that are about to sound. Call it often while the clock runs.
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
    for (const note of this.notes.between(secs, secs + Synthesizer.AHEAD_SECS * speed)) {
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
  strike({ onset, offset, pitch, velocity, bend }) {
    const struck = this.contextTime(onset);
    const start = Math.max(struck, this.context.currentTime);
    const end = Math.max(this.contextTime(offset), start + 0.02);
    const decaySecs = bend ? 10 : 1.2 * 2 ** ((60 - pitch) / 24); // What bends is no piano.
    const level = 0.3 * (velocity / 127) ** 1.5 * Math.exp((struck - start) / decaySecs);
    const frequency = 440 * 2 ** ((pitch - 69) / 12);
    const oscillator = new OscillatorNode(this.context, { frequency, periodicWave: this.wave });
    if (bend) {
      const stepSecs = this.notes.bendStep / this.anchor.speed;
      const rest = bend.slice(Math.min(Math.round((start - struck) / stepSecs), bend.length - 1));
      oscillator.detune.setValueCurveAtTime([...rest, rest.at(-1)], start, rest.length * stepSecs);
    }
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
