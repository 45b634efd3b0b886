// Unpacks what tracks.py packed.

// Returns tracks, each as its columns: the seconds, and then the positions in metres.
async function unpackTracks({ columns, unit, bytes }) {
  const text = atob(bytes);
  const deflated = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const count = planes.length / 4;
  const rows = count / columns;
  const [track, ...rest] = Array.from({ length: columns }, (_, column) => {
    const values = new Float32Array(rows);
    for (let row = 0, sum = 0, at = column * rows; row < rows; row++, at++) {
      const step = planes[at] | (planes[at + count] << 8)
        | (planes[at + 2 * count] << 16) | (planes[at + 3 * count] << 24);
      sum += (step >>> 1) ^ -(step & 1);
      values[row] = column < 2 ? sum : sum * unit;
    }
    return values;
  });
  const tracks = [];
  for (let row = 1, first = 0; row <= rows; row++) {
    if (track[row] === track[first]) continue;
    tracks.push(rest.map((values) => values.subarray(first, row)));
    first = row;
  }
  return tracks;
}

// Unpacks on first use, since most replays are never viewed.
function getTracks(packed) {
  return (packed.tracks ??= unpackTracks(packed));
}

// Returns the last row at or before `second`.
function findRow(seconds, second) {
  let [low, high] = [0, seconds.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (seconds[middle] <= second) low = middle;
    else high = middle - 1;
  }
  return low;
}
