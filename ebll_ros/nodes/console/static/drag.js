// Clicks and dragged boxes on a picture, in the pixels of its original.

// A press that moves less than this on the screen is a click.
const CLICK_PX = 6;

// `size` gives [width, height]. `onDrag` gets the box so far, and then null. `mayDrag` is given the press.
export function followPointer(surface, { size, mayDrag = () => true, onDrag, onBox, onClick }) {
  let press = null;
  let hasMoved = false;

  function pixelAt({ clientX, clientY }) {
    const { left, top, width, height } = surface.getBoundingClientRect();
    const shares = [(clientX - left) / width, (clientY - top) / height];
    return shares.map((share, axis) => Math.round(Math.min(Math.max(share, 0), 1) * size()[axis]));
  }

  function boxTo(event) {
    const [[x0, y0], [x1, y1]] = [press.pixel, pixelAt(event)];
    const sides = [x1 - x0, y1 - y0].map((side) => Math.max(1, Math.abs(side)));
    return [Math.min(x0, x1), Math.min(y0, y1), ...sides];
  }

  surface.onpointerdown = (event) => {
    hasMoved = false;
    if (event.button || !mayDrag(event)) return;
    press = { x: event.clientX, y: event.clientY, pixel: pixelAt(event) };
    surface.setPointerCapture(event.pointerId);
  };
  surface.onpointermove = (event) => {
    if (!press) return;
    hasMoved ||= Math.hypot(event.clientX - press.x, event.clientY - press.y) > CLICK_PX;
    if (hasMoved) onDrag(boxTo(event));
  };
  surface.onpointerup = surface.onpointercancel = (event) => {
    const box = press && hasMoved && event.type === "pointerup" && boxTo(event);
    press = null;
    onDrag(null);
    if (box) onBox(box);
  };
  // A click that the keyboard makes has no place, and is for the button that has the focus.
  surface.onclick = (event) => {
    if (event.detail && !hasMoved) onClick(pixelAt(event).map((each, axis) => Math.min(each, size()[axis] - 1)), event);
  };
}

// Lays `mark` over [x, y, width, height] of a picture of `size`, or hides it.
export function place(mark, box, size) {
  mark.hidden = !box;
  ["--x", "--y", "--width", "--height"].forEach((edge, index) =>
    mark.style.setProperty(edge, (box?.[index] ?? 0) / (size[index % 2] || 1)),
  );
}
