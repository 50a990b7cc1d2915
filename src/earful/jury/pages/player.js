// Plays the server's samples untouched. They come at the device's own rate, so the browser never resamples.

let context;

// Call this from a click or a key press: browsers start audio only then.
export function wake() {
  context ??= new AudioContext();
  if (context.state !== "running") context.resume();
}

export const awake = () => context !== undefined;

// `get` fetches a URL. The body is all of the left ear and then all of the right, as floats.
export async function load(url, get = fetch) {
  const response = await get(`${url}?rate=${Math.round(context.sampleRate)}`);
  if (!response.ok) throw new Error(`status ${response.status}`);
  const samples = new Float32Array(await response.arrayBuffer());
  const length = samples.length / 2;
  const buffer = context.createBuffer(2, length, context.sampleRate);
  for (const ear of [0, 1]) buffer.copyToChannel(samples.subarray(ear * length, (ear + 1) * length), ear);
  return buffer;
}

// Resolves when the sound has ended. It starts on a whole sample, since between two a browser would interpolate.
export function play(buffer, delaySeconds = 0.1) {
  const source = new AudioBufferSourceNode(context, { buffer });
  source.connect(context.destination);
  source.start(Math.ceil((context.currentTime + delaySeconds) * context.sampleRate) / context.sampleRate);
  return new Promise((resolve) => (source.onended = resolve)).then(() => source.disconnect());
}
