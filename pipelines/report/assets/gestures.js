// Pan, pinch, wheel, tap and hover, from the pointer events of a mouse, a pen or fingers.

const TAP_TOLERANCE = 6; // pixels that a pointer may move during a tap

/**
 * Report the gestures on `element`, in pixels from its top left corner.
 * `onMove(from, to, scale)`: the content at `from` moves to `to`, and is magnified by `scale`.
 * `onTap` and `onHover` receive the point and the event. `onEnd` follows a drag or a pinch.
 */
function observeGestures(element, { onMove, onEnd, onTap, onHover }) {
  const pointers = new Map();
  let tapEvent = null; // the pointerdown of a gesture that has not moved yet

  function getPoint({ clientX, clientY }) {
    const { left, top } = element.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top };
  }
  function measurePointers() {
    const [a, b = a] = pointers.values();
    return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, span: computeDistance(a, b) };
  }
  function releasePointer(event) {
    if (!pointers.delete(event.pointerId)) return;
    if (!tapEvent) onEnd();
    else if (event.type === "pointerup") onTap(getPoint(tapEvent), tapEvent);
  }

  element.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, getPoint(event));
    tapEvent = pointers.size === 1 ? event : null;
  });
  element.addEventListener("pointermove", (event) => {
    const point = getPoint(event);
    if (!pointers.has(event.pointerId)) return onHover(point, event);
    if (tapEvent && computeDistance(point, getPoint(tapEvent)) < TAP_TOLERANCE) return;
    tapEvent = null;
    const from = measurePointers();
    pointers.set(event.pointerId, point);
    const to = measurePointers();
    onMove(from, to, from.span && to.span ? to.span / from.span : 1);
  });
  element.addEventListener("pointerup", releasePointer);
  element.addEventListener("pointercancel", releasePointer);
  element.addEventListener("wheel", (event) => {
    event.preventDefault();
    // Browsers report a pinch on a touchpad as small wheel steps with `ctrlKey`.
    const rate = event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002;
    onMove(getPoint(event), getPoint(event), Math.exp(-event.deltaY * rate));
  });
}

const computeDistance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
