// What is shown, the controls that change it, and the marks on top.

const byId = (id) => document.getElementById(id);
const each = (selector, act) => document.querySelectorAll(selector).forEach(act);
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};

const data = JSON.parse(byId("data").textContent);
const block = await unpackBlock(byId("block").textContent);
const parts = data.parts.map((description) => new Part(description, data, block));
const RIGHT = 1, LEFT = 2;
const hasPlan = data.plans.length > 0;
const opacities = {
  segments: hasPlan ? 0.14 : 0.3, resection: 0.4, bronchi: 1, arteries: 1, veins: 1, lesion: 1, margin: 0.2, cuts: 1, route: 1,
};
const state = { plan: 0, route: 0, takenAway: false, small: false, sides: new Set([RIGHT, LEFT]), off: new Set(), hidden: new Set(), tapped: null };

const canvas = byId("canvas");
const renderer = new THREE.WebGLRenderer({ canvas, antialias: devicePixelRatio < 2, alpha: true });
renderer.outputColorSpace = THREE.LinearSRGBColorSpace;
const turntable = new Turntable(canvas, redraw, tap);
const lamp = new THREE.DirectionalLight(0xffffff, 2.3);
const scene = new THREE.Scene().add(lamp, new THREE.AmbientLight(0xffffff, 1.1), ...parts.map((part) => part.mesh));
const bounds = parts.reduce((box, part) => box.union(part.mesh.geometry.boundingBox), new THREE.Box3());
// The route runs inside the bronchi and arteries, so it is drawn over them.
for (const { mesh } of parts.filter((part) => part.group === "route")) {
  mesh.material.depthTest = false;
  mesh.renderOrder = 1;
}
// A lesion shows faintly through whatever lies in front of it.
for (const { mesh } of parts.filter((part) => part.group === "lesion")) {
  const through = new THREE.MeshLambertMaterial({ vertexColors: true, transparent: true, depthTest: false });
  mesh.add(Object.assign(new THREE.Mesh(mesh.geometry, through), { renderOrder: 1 }));
}

const mixed = (colour, other, share) => colour.map((value) => value + (other - value) * share);

function update() {
  const ofPlan = parts.filter((part) => (part.plan ?? state.plan) === state.plan);
  const replaced = new Set(ofPlan.map((part) => part.replaces).filter(Boolean));
  // As a faint background to a plan, no segment may have a colour like the resection's.
  const arePale = hasPlan && opacities.segments < 0.3;
  for (const part of parts) {
    const isOff =
      !ofPlan.includes(part) || (part.route ?? state.route) !== state.route || state.off.has(part.group) ||
      replaced.has(part.segment) || (state.takenAway && ["resection", "lesion", "margin", "route"].includes(part.group));
    const colourOf = (name) => {
      if (name === state.tapped) return mixed(name.colour, 255, 0.35);
      return part.group === "segments" && arePale ? mixed(name.colour, 235, 0.7) : name.colour;
    };
    for (const ghost of part.mesh.children) ghost.material.opacity = 0.55 * opacities[part.group];
    part.show(
      isOff ? 0 : opacities[part.group],
      // With one lung alone, the trachea would hide its hilum.
      (name) => (name.side ? state.sides.has(name.side) : state.sides.size > 1) && (state.small || !name.small) && !state.hidden.has(name),
      colourOf,
      state.takenAway ? part.gone[state.plan] : undefined,
    );
  }
  const press = (selector, isPressed) => each(selector, (button) => button.setAttribute("aria-pressed", isPressed(button.dataset)));
  press("[data-choose-plan]", (own) => +own.choosePlan === state.plan);
  press("[data-choose-route]", (own) => +own.chooseRoute === state.route);
  press("[data-side]", (own) => state.sides.has(+own.side));
  press("#small", () => state.small);
  press("#takeAway", () => state.takenAway);
  each("[data-plan]", (element) => (element.hidden = +element.dataset.plan !== state.plan));
  each("[data-route]", (element) => (element.hidden = +element.dataset.route !== state.route));
  byId("told").textContent = state.tapped?.text ?? "";
  byId("hide").disabled = !state.tapped;
  byId("showAll").disabled = !state.hidden.size;
  redraw();
}

let isDue = false;
function redraw() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    const ratio = Math.min(devicePixelRatio, 2);
    const size = [canvas.clientWidth, canvas.clientHeight].map((length) => Math.round(ratio * length));
    if (size[0] !== canvas.width || size[1] !== canvas.height) renderer.setSize(...size, false);
    turntable.update();
    lamp.position.set(-0.3, 0.4, 1).applyQuaternion(turntable.camera.quaternion);
    renderer.render(scene, turntable.camera);
    byId("marks").replaceChildren(...compass(), ...cutMarks());
    document.body.dataset.frames = +(document.body.dataset.frames ?? 0) + 1;
  });
}

const placed = (text, className, x, y) => make("span", { className, style: `left: ${x}px; top: ${y}px` }, text);

// The patient's directions at the edges. Right and left are always there, also when they point at the eye.
function compass() {
  const directions = { RIGHT: [1, 0, 0], LEFT: [-1, 0, 0], front: [0, 1, 0], back: [0, -1, 0], head: [0, 0, 1], feet: [0, 0, -1] };
  const seen = Object.entries(directions).map(([word, direction]) => ({ word, ...turntable.onScreen(direction) }));
  const nearest = seen.reduce((best, one) => (one.z > best.z ? one : best));
  const alone = state.sides.size === 1 && (state.sides.has(RIGHT) ? "RIGHT" : "LEFT");
  const from = alone && nearest === seen[alone === "RIGHT" ? 1 : 0] ? "mediastinum" : `patient's ${nearest.word.toLowerCase()}`;
  byId("seen").replaceChildren(alone ? make("span", { className: "compass side" }, `${alone} LUNG`) : "Both lungs", ` seen from the ${from}`);
  const halfWidth = canvas.clientWidth / 2, halfHeight = canvas.clientHeight / 2;
  return seen.flatMap(({ word, x, y, z }, n) => {
    const isSide = n < 2, reach = Math.max(Math.abs(x), Math.abs(y));
    if (isSide && reach < 0.35) {
      const text = `patient's ${word.toLowerCase()}: ${z > 0 ? "towards" : "away from"} you`;
      return placed(text, "compass axis", 2 * halfWidth - 115, 2 * halfHeight - (z > 0 ? 65 : 90));
    }
    if (reach < (isSide ? 0 : 0.75)) return [];
    return placed(word, `compass${isSide ? " side" : ""}`, halfWidth + (x / reach) * (halfWidth - 50), halfHeight - (y / reach) * (halfHeight - 70));
  });
}

// Each cut's number and name in a column beside the hilum, with a line to its place.
function cutMarks() {
  const marks = parts.filter((part) => part.mark && part.mesh.visible).map(({ mark }) => ({ ...mark, at: turntable.pixelOf(mark.at) }));
  const across = marks.map((mark) => mark.at[0]).sort((a, b) => a - b);
  const middle = (across[0] + across.at(-1)) / 2, lowest = { true: -Infinity, false: -Infinity };
  const lines = [];
  const labels = marks.sort((a, b) => a.at[1] - b.at[1]).map(({ text, keep, at: [x, y] }) => {
    const isLeft = x < middle;
    const labelX = isLeft ? across[0] - 85 : across.at(-1) + 85, labelY = (lowest[isLeft] = Math.max(y - 25, lowest[isLeft] + 24));
    lines.push(`<line x1="${x}" y1="${y}" x2="${labelX}" y2="${labelY}"/>`);
    return placed(text, `badge${keep ? " keep" : ""}`, labelX, labelY);
  });
  byId("leaders").innerHTML = lines.join("");
  return labels;
}

// What is solid is named before the faint shells around it.
function tap(x, y) {
  const hits = turntable.hits(x, y, parts.map((part) => part.mesh).filter((mesh) => mesh.visible));
  const hit = hits.find((one) => one.object.material.opacity > 0.6) ?? hits.find((one) => one.object.userData.group !== "margin") ?? hits[0];
  state.tapped = hit ? hit.object.userData.names[hit.object.userData.nameOfPoint[hit.face.a]] : null;
  update();
}

function view(name) {
  const plan = data.plans[state.plan];
  const side = state.sides.size === 1 ? [...state.sides][0] : (plan?.side ?? RIGHT);
  const outwards = side === RIGHT ? 1 : -1;
  const size = bounds.getSize(new THREE.Vector3());
  const whole = [bounds.getCenter(new THREE.Vector3()), 0.6 * Math.max(size.x, size.z)];
  const hilum = [new THREE.Vector3(...(plan?.side === side ? plan.focus : data.hila[side])), 80];
  // From the side and from the hilum, the other lung would be in the way.
  state.sides = new Set(name === "side" || name === "hilum" ? [side] : [RIGHT, LEFT]);
  const views = { front: [[0, 1], ...whole], back: [[0, -1], ...whole], side: [[outwards, 0], ...whole], hilum: [[-outwards, 0.25], ...hilum] };
  turntable.look(...views[name]);
}

const toggle = (set, item) => set.delete(item) || set.add(item);
const onClick = (selector, act) => each(selector, (button) => button.addEventListener("click", () => (act(button.dataset), update())));
onClick("[data-view]", (own) => view(own.view));
onClick("[data-side]", (own) => toggle(state.sides, +own.side));
onClick("[data-choose-plan]", (own) => {
  Object.assign(state, { plan: +own.choosePlan, route: 0, takenAway: false, tapped: null });
  view("front");
});
onClick("[data-choose-route]", (own) => (state.route = +own.chooseRoute));
onClick("#takeAway", () => Object.assign(state, { takenAway: !state.takenAway, tapped: null }));
onClick("#small", () => (state.small = !state.small));
onClick("#hide", () => (state.hidden.add(state.tapped), (state.tapped = null)));
onClick("#showAll", () => state.hidden.clear());
for (const group of Object.keys(opacities)) {
  const first = parts.find((part) => part.group === group);
  if (!first) continue;
  const colours = first.names.filter((name) => !name.text.includes("doubtful")).concat(first.names);
  const box = make("input", { type: "checkbox", id: `show-${group}`, checked: true, onchange: () => (toggle(state.off, group), update()) });
  const slider = make("input", { type: "range", min: 0, max: 1, step: 0.02, ariaLabel: `Opacity of the ${group}` });
  slider.value = opacities[group];
  slider.oninput = () => ((opacities[group] = +slider.value), update());
  const swatch = make("i", { style: `background: rgb(${group === "segments" ? [210, 210, 215] : colours[0].colour})` });
  byId("groups").append(make("label", {}, box, swatch, group[0].toUpperCase() + group.slice(1)), slider);
}
new ResizeObserver(redraw).observe(canvas);
view("front");
update();
