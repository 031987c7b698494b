"use strict";

for (const scrubber of document.querySelectorAll(".scrubber")) {
  const slider = scrubber.querySelector("input");
  const outputs = [...scrubber.querySelectorAll("output")].map((node) => [node, JSON.parse(node.dataset.readings)]);

  const show = () => {
    for (const [node, readings] of outputs) node.textContent = readings[slider.value];
    for (const cursor of scrubber.querySelectorAll(".cursor")) {
      cursor.setAttribute("transform", `translate(${slider.value})`);
    }
  };
  const follow = (event) => {
    if (!event.buttons) return;
    const box = event.currentTarget.getBoundingClientRect();
    slider.value = Math.floor(((event.clientX - box.left) / box.width) * (Number(slider.max) + 1));
    show();
  };

  slider.addEventListener("input", show);
  for (const strip of scrubber.querySelectorAll(".strip")) {
    strip.addEventListener("pointerdown", follow);
    strip.addEventListener("pointermove", follow);
  }
  show();
}

// Paper cannot be unfolded, so the protocol is printed in full.
addEventListener("beforeprint", () => {
  for (const part of document.querySelectorAll("#protocol details")) part.open = true;
});
