#pragma once

namespace fastnet::report {

inline constexpr const char* kStyleSheet = R"(
:root { color-scheme: light dark; --paper: #fff; --ink: #1c2430; --faint: #5d6878; --rule: #dfe3e9 }
@media (prefers-color-scheme: dark) {
  :root { --paper: #14181f; --ink: #e4e8ee; --faint: #9aa5b5; --rule: #303845 }
}
body { font: 15px/1.45 system-ui, sans-serif; background: var(--paper); color: var(--ink);
       max-width: 1040px; margin: 0 auto; padding: 16px 20px 48px }
h1, p { overflow-wrap: anywhere }
h1 { font-size: 26px; margin: 8px 0 }
h2 { font-size: 19px; margin: 32px 0 8px; padding-top: 16px; border-top: 1px solid var(--rule) }
p, dt { color: var(--faint) }
.note { border-left: 3px solid #e69f00; padding-left: 10px }
.scroll { overflow: auto; max-width: 100% }

dl { display: flex; flex-wrap: wrap; gap: 8px 40px }
dd { margin: 0; font-size: 22px; font-weight: 600 }

.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr));
          gap: 16px 32px }
.chart { margin: 0 }
.chart figcaption { font-weight: 600 }
.chart text { fill: var(--faint); font-size: 12px; text-anchor: middle }
.chart text.y { text-anchor: end; dominant-baseline: central }
.chart .grid { stroke: var(--rule) }
.chart polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round }
.chart circle { fill: currentColor }
.chart p { margin: 0; text-align: center; font-size: 13px }
.chart span { margin: 0 6px; white-space: nowrap }
.chart i { display: inline-block; width: 14px; border-top: 3px solid; margin: 0 5px 3px 0 }
.c0 { color: #2f7ed8 } .c1 { color: #e07000 } .c2 { color: #009e73 } .c3 { color: #cc79a7 }
.c4 { color: #8e6bd8 } .c5 { color: #b8a000 } .c6 { color: #56b4e9 } .c7 { color: #888 }

table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: 4px 8px; text-align: right; white-space: nowrap }
th { max-width: 200px; overflow: hidden; text-overflow: ellipsis }
.confusion td, .confusion thead th { padding: 4px }
.confusion tbody td { border: 1px solid var(--rule); min-width: 21px; text-align: center }
.confusion thead th { vertical-align: bottom; text-align: center }
.upright span { display: inline-block; writing-mode: vertical-rl; rotate: 180deg;
                max-height: 140px; overflow: hidden; text-overflow: ellipsis }
.right { background: rgb(47 126 216 / calc(var(--shade) * .6)) }
.wrong { background: rgb(224 90 0 / calc(var(--shade) * .85)) }

.mistakes { display: flex; flex-wrap: wrap; gap: 12px; font-size: 13px }
.mistakes figure { width: 112px; margin: 0; overflow-wrap: anywhere }
.mistakes img { width: 112px; max-height: 224px; image-rendering: pixelated }
.facts tr { border-bottom: 1px solid var(--rule) }
.facts th, .facts td { text-align: left; white-space: normal; overflow-wrap: anywhere }

.filters { display: flex; flex-wrap: wrap; gap: 6px }
.filters img { width: 56px; max-height: 224px; image-rendering: pixelated }

.network { display: flex; flex-wrap: wrap; gap: 32px; align-items: flex-start }
.network .scroll { max-height: 1200px }
.network svg { display: block }
.layers tr { border-bottom: 1px solid var(--rule) }
.layers tr > :nth-child(-n + 2) { text-align: left }
)";

}  // namespace fastnet::report
