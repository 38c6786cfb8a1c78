/** A task with these words is answered in JSON. They travel in the task itself, so every runtime knows. */
export const JSON_ANSWER = "only one complete JSON value";
