const KiB = 1024;

export const MAX_LANES = 3;
export const MAX_PANES = 8;
export const ANSWER_WORDS = 400;

export const TEXT_BYTES = { objective: 4 * KiB, sharedContext: 16 * KiB, goal: 4 * KiB, systemPrompt: 8 * KiB };
export const ENV_LIMITS = { variables: 64, totalBytes: 16 * KiB, valueBytes: 8 * KiB };

export const TURN_SECONDS = { min: 30, max: 1800, usual: 180 };
export const RESUME_SECONDS = { min: 30, max: 180, usual: 60 };

export const LANE_SUMMARY = { bytes: 4 * KiB, lines: 160 };
export const WHOLE_SUMMARY = { bytes: 12 * KiB, lines: 500 };
export const STRUCTURED_TEXT_BYTES = 32 * KiB;

export const IDLE_HANDLES = { count: 12, minutes: 30 };
export const QUESTION_SECONDS = 120;
export const UNUSED_DAYS = 30;
