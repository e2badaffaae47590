// The surfaces that viewer.py packed, as three.js meshes.

async function unpackBlock(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

// Rows of three, each stored as its difference from the one before.
function summed(rows) {
  for (let i = 3; i < rows.length; i++) rows[i] += rows[i - 3];
  return rows;
}

class Part {
  constructor(description, data, block) {
    Object.assign(this, description);
    const steps = summed(new Int16Array(block, ...description.points));
    const points = new Float32Array(steps.length);
    for (let i = 0; i < points.length; i++) points[i] = steps[i] * data.unit + data.origin[i % 3];
    this.faces = summed(new Uint32Array(block, ...description.faces));
    this.nameOfPoint = description.nameOfPoint
      ? new Uint16Array(block, ...description.nameOfPoint)
      : new Uint16Array(points.length / 3);
    this.gone = (description.gone ?? []).map((place) => new Uint8Array(block, ...place));

    const geometry = new THREE.BufferGeometry();
    geometry.setAttribute("position", new THREE.BufferAttribute(points, 3));
    geometry.setAttribute("color", new THREE.BufferAttribute(new Uint8Array(points.length), 3, true));
    geometry.setIndex(new THREE.BufferAttribute(this.faces.slice(), 1));
    geometry.computeBoundingBox();
    this.mesh = new THREE.Mesh(geometry, new THREE.MeshLambertMaterial({ vertexColors: true }));
    this.mesh.userData = this;
  }

  // Draws the faces whose names are shown and that are not `gone`, in the colours that `colourOf` gives.
  show(opacity, isShown, colourOf, gone) {
    const { geometry, material } = this.mesh;
    const shown = this.names.map(isShown);
    const colours = this.names.map(colourOf);
    this.mesh.visible = opacity > 0 && shown.includes(true);
    // The inside of an opaque tube shows where it is cut.
    const looks = { transparent: opacity < 1, side: this.gone.length && gone ? THREE.DoubleSide : THREE.FrontSide };
    if (looks.transparent !== material.transparent || looks.side !== material.side) material.needsUpdate = true;
    Object.assign(material, looks, { opacity, depthWrite: opacity === 1 });
    const state = JSON.stringify([shown, colours, gone?.byteOffset]);
    if (!this.mesh.visible || state === this.state) return;
    if (!this.state) geometry.computeVertexNormals();
    this.state = state;

    const { faces, nameOfPoint } = this;
    const index = geometry.index.array;
    let count = 0;
    for (let i = 0; i < faces.length; i += 3) {
      const a = faces[i], b = faces[i + 1], c = faces[i + 2];
      if (!shown[nameOfPoint[a]] || (gone && gone[a] && gone[b] && gone[c])) continue;
      index[count++] = a;
      index[count++] = b;
      index[count++] = c;
    }
    geometry.setDrawRange(0, count);
    const painted = geometry.attributes.color.array;
    for (let i = 0; i < painted.length; i++) painted[i] = colours[nameOfPoint[(i / 3) | 0]][i % 3];
    geometry.index.needsUpdate = geometry.attributes.color.needsUpdate = true;
  }
}
