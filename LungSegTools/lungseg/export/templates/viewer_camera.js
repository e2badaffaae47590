// A camera that turns about the patient's long axis, so the head stays up. The scene is in RAS millimetres.

class Turntable {
  constructor(canvas, onChange, onTap) {
    this.camera = new THREE.OrthographicCamera(-1, 1, 1, -1, -1500, 1500);
    this.camera.up.set(0, 0, 1);
    this.canvas = canvas;
    this.onChange = onChange;
    const pointers = new Map();
    let travelled = 0;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      travelled = pointers.size ? Infinity : 0;
      pointers.set(event.pointerId, event);
    });
    canvas.addEventListener("pointermove", (event) => {
      const last = pointers.get(event.pointerId);
      if (!last) return;
      const dx = event.clientX - last.clientX, dy = event.clientY - last.clientY;
      const other = [...pointers.values()].find((one) => one !== last);
      travelled += Math.hypot(dx, dy);
      pointers.set(event.pointerId, event);
      if (other) {
        const apart = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
        this.zoom(apart(last) / apart(event));
        this.pan(dx / 2, dy / 2);
      } else if (event.buttons > 1 || event.shiftKey) {
        this.pan(dx, dy);
      } else {
        this.azimuth -= dx / 150;
        this.elevation = Math.max(-1.55, Math.min(1.55, this.elevation + dy / 150));
      }
      onChange();
    });
    canvas.addEventListener("pointerup", (event) => {
      if (pointers.delete(event.pointerId) && travelled < 8) onTap(event.offsetX, event.offsetY);
    });
    canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(Math.max(-0.3, Math.min(0.3, event.deltaY / 500))));
      onChange();
    });
  }

  // From `direction`, which points from the patient to the eye, with `reach` millimetres to the nearest edge.
  look([right, front], target, reach) {
    Object.assign(this, { azimuth: Math.atan2(front, right), elevation: 0, target: target.clone(), reach });
    this.onChange();
  }

  zoom(factor) {
    this.reach = Math.max(10, Math.min(600, this.reach * factor));
  }

  pan(dx, dy) {
    const step = new THREE.Vector3(-dx, dy, 0).applyQuaternion(this.camera.quaternion);
    this.target.addScaledVector(step, this.mmPerPixel);
  }

  get mmPerPixel() {
    return (2 * this.reach) / Math.min(this.canvas.clientWidth, this.canvas.clientHeight);
  }

  update() {
    const { camera, azimuth, elevation } = this;
    const right = (this.mmPerPixel * this.canvas.clientWidth) / 2, top = (this.mmPerPixel * this.canvas.clientHeight) / 2;
    Object.assign(camera, { left: -right, right, top, bottom: -top });
    const level = Math.cos(elevation);
    camera.position.set(level * Math.cos(azimuth), level * Math.sin(azimuth), Math.sin(elevation)).add(this.target);
    camera.lookAt(this.target);
    camera.updateProjectionMatrix();
    camera.updateMatrixWorld();
  }

  // A direction in the patient, as right, up and towards the eye.
  onScreen(direction) {
    return new THREE.Vector3(...direction).applyQuaternion(this.camera.quaternion.clone().invert());
  }

  pixelOf(point) {
    const { x, y } = new THREE.Vector3(...point).project(this.camera);
    return [((1 + x) * this.canvas.clientWidth) / 2, ((1 - y) * this.canvas.clientHeight) / 2];
  }

  hits(x, y, meshes) {
    const ray = new THREE.Raycaster();
    const place = new THREE.Vector2((2 * x) / this.canvas.clientWidth - 1, 1 - (2 * y) / this.canvas.clientHeight);
    ray.setFromCamera(place, this.camera);
    ray.ray.origin.addScaledVector(ray.ray.direction, this.camera.near);
    return ray.intersectObjects(meshes, false);
  }
}
