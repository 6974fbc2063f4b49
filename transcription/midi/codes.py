"""The numbers by which a MIDI file tells its kinds of event apart."""

# The upper four bits of a message's status byte. The lower four are its channel.
NOTE_OFF, NOTE_ON, CONTROL_CHANGE = 0x8, 0x9, 0xB
PROGRAM_CHANGE, CHANNEL_PRESSURE, PITCH_BEND = 0xC, 0xD, 0xE

# The status byte of a meta event, and the types that follow it.
META = 0xFF
TEXT, TRACK_NAME, END_OF_TRACK = 0x01, 0x03, 0x2F
TEMPO, TIME_SIGNATURE, KEY_SIGNATURE = 0x51, 0x58, 0x59
