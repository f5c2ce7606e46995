<?xml version="1.0" encoding="UTF-8"?>
<!-- Every kind of gate, scale and compensation, for a four-colour FACSCalibur file. -->
<g:Gating-ML xmlns:g="http://www.isac-net.org/std/Gating-ML/v2.0/gating"
             xmlns:t="http://www.isac-net.org/std/Gating-ML/v2.0/transformations"
             xmlns:d="http://www.isac-net.org/std/Gating-ML/v2.0/datatypes">
  <t:transformation t:id="logicle"><t:logicle t:T="10000" t:W="0.7" t:M="4.2" t:A="0.3"/></t:transformation>
  <t:transformation t:id="hyperlog"><t:hyperlog t:T="10000" t:W="1" t:M="4.5" t:A="0"/></t:transformation>
  <t:transformation t:id="arcsinh"><t:fasinh t:T="10000" t:M="4" t:A="0.5"/></t:transformation>
  <t:transformation t:id="log"><t:flog t:T="10000" t:M="5"/></t:transformation>
  <t:transformation t:id="linear"><t:flin t:T="300" t:A="20"/></t:transformation>
  <t:transformation t:id="ratio"><t:fratio t:A="2" t:B="-1" t:C="-3"><d:fcs-dimension d:name="FL1-H"/><d:fcs-dimension d:name="FL2-H"/></t:fratio></t:transformation>
  <t:spectrumMatrix t:id="spill">
    <t:fluorochromes><d:fcs-dimension d:name="FITC"/><d:fcs-dimension d:name="PE"/><d:fcs-dimension d:name="PerCP"/></t:fluorochromes>
    <t:detectors><d:fcs-dimension d:name="FL1-H"/><d:fcs-dimension d:name="FL2-H"/><d:fcs-dimension d:name="FL3-H"/></t:detectors>
    <t:spectrum><t:coefficient t:value="1"/><t:coefficient t:value="0.12"/><t:coefficient t:value="0.01"/></t:spectrum>
    <t:spectrum><t:coefficient t:value="0.03"/><t:coefficient t:value="1"/><t:coefficient t:value="0.2"/></t:spectrum>
    <t:spectrum><t:coefficient t:value="0"/><t:coefficient t:value="0.05"/><t:coefficient t:value="1"/></t:spectrum>
  </t:spectrumMatrix>
  <g:PolygonGate g:id="Cells">
    <d:custom_info><name>Live cells</name></d:custom_info>
    <g:dimension g:compensation-ref="uncompensated"><d:fcs-dimension d:name="FSC-H"/></g:dimension>
    <g:dimension g:compensation-ref="uncompensated"><d:fcs-dimension d:name="SSC-H"/></g:dimension>
    <g:vertex><g:coordinate d:value="25"/><g:coordinate d:value="2"/></g:vertex>
    <g:vertex><g:coordinate d:value="140"/><g:coordinate d:value="2"/></g:vertex>
    <g:vertex><g:coordinate d:value="200"/><g:coordinate d:value="40"/></g:vertex>
    <g:vertex><g:coordinate d:value="90"/><g:coordinate d:value="20"/></g:vertex>
    <g:vertex><g:coordinate d:value="30"/><g:coordinate d:value="30"/></g:vertex>
  </g:PolygonGate>
  <g:RectangleGate g:id="Range">
    <g:dimension g:compensation-ref="uncompensated" g:min="5" g:max="8"><d:fcs-dimension d:name="SSC-H"/></g:dimension>
  </g:RectangleGate>
  <g:RectangleGate g:id="Early">
    <g:dimension g:compensation-ref="uncompensated" g:max="60"><d:fcs-dimension d:name="Time"/></g:dimension>
  </g:RectangleGate>
  <g:RectangleGate g:id="Box" g:parent_id="Cells">
    <g:dimension g:compensation-ref="FCS" g:transformation-ref="log" g:min="0.4"><d:fcs-dimension d:name="FL1-H"/></g:dimension>
    <g:dimension g:compensation-ref="FCS" g:transformation-ref="linear" g:min="0.15" g:max="0.4"><d:fcs-dimension d:name="FSC-H"/></g:dimension>
  </g:RectangleGate>
  <g:PolygonGate g:id="Bowtie" g:parent_id="Cells">
    <g:dimension g:compensation-ref="spill" g:transformation-ref="logicle"><d:fcs-dimension d:name="FITC"/></g:dimension>
    <g:dimension g:compensation-ref="spill" g:transformation-ref="hyperlog"><d:fcs-dimension d:name="PE"/></g:dimension>
    <g:vertex><g:coordinate d:value="0.1"/><g:coordinate d:value="0.1"/></g:vertex>
    <g:vertex><g:coordinate d:value="0.8"/><g:coordinate d:value="0.8"/></g:vertex>
    <g:vertex><g:coordinate d:value="0.8"/><g:coordinate d:value="0.1"/></g:vertex>
    <g:vertex><g:coordinate d:value="0.1"/><g:coordinate d:value="0.8"/></g:vertex>
  </g:PolygonGate>
  <g:EllipsoidGate g:id="Ellipse" g:parent_id="Cells">
    <g:dimension g:compensation-ref="spill" g:transformation-ref="arcsinh"><d:fcs-dimension d:name="FL3-H"/></g:dimension>
    <g:dimension g:compensation-ref="spill" g:transformation-ref="logicle"><d:fcs-dimension d:name="FL4-H"/></g:dimension>
    <g:mean><g:coordinate d:value="0.6"/><g:coordinate d:value="0.35"/></g:mean>
    <g:covarianceMatrix>
      <g:row><g:entry d:value="0.02"/><g:entry d:value="0.008"/></g:row>
      <g:row><g:entry d:value="0.008"/><g:entry d:value="0.01"/></g:row>
    </g:covarianceMatrix>
    <g:distanceSquare d:value="2"/>
  </g:EllipsoidGate>
  <g:EllipsoidGate g:id="Ellipsoid">
    <g:dimension g:compensation-ref="uncompensated"><d:fcs-dimension d:name="FSC-H"/></g:dimension>
    <g:dimension g:compensation-ref="uncompensated"><d:fcs-dimension d:name="SSC-H"/></g:dimension>
    <g:dimension g:compensation-ref="uncompensated"><d:fcs-dimension d:name="FL4-H"/></g:dimension>
    <g:mean><g:coordinate d:value="60"/><g:coordinate d:value="7"/><g:coordinate d:value="10"/></g:mean>
    <g:covarianceMatrix>
      <g:row><g:entry d:value="300"/><g:entry d:value="10"/><g:entry d:value="0"/></g:row>
      <g:row><g:entry d:value="10"/><g:entry d:value="9"/><g:entry d:value="2"/></g:row>
      <g:row><g:entry d:value="0"/><g:entry d:value="2"/><g:entry d:value="200"/></g:row>
    </g:covarianceMatrix>
    <g:distanceSquare d:value="1.5"/>
  </g:EllipsoidGate>
  <g:RectangleGate g:id="Ratio">
    <g:dimension g:compensation-ref="uncompensated" g:transformation-ref="log" g:min="0.22" g:max="0.4"><d:new-dimension d:transformation-ref="ratio"/></g:dimension>
  </g:RectangleGate>
  <g:QuadrantGate g:id="Quadrants" g:parent_id="Cells">
    <g:divider g:id="x" g:compensation-ref="uncompensated"><d:fcs-dimension d:name="FL1-H"/><g:value>10</g:value><g:value>100</g:value></g:divider>
    <g:divider g:id="y" g:compensation-ref="uncompensated" g:transformation-ref="logicle"><d:fcs-dimension d:name="FL2-H"/><g:value>0.4</g:value></g:divider>
    <g:Quadrant g:id="LowHigh"><g:position g:divider_ref="x" g:location="1"/><g:position g:divider_ref="y" g:location="0.9"/></g:Quadrant>
    <g:Quadrant g:id="MiddleLow"><g:position g:divider_ref="x" g:location="50"/><g:position g:divider_ref="y" g:location="0"/></g:Quadrant>
    <g:Quadrant g:id="HighLow"><g:position g:divider_ref="x" g:location="500"/><g:position g:divider_ref="y" g:location="0"/></g:Quadrant>
  </g:QuadrantGate>
  <g:RectangleGate g:id="InQuadrant" g:parent_id="MiddleLow">
    <g:dimension g:compensation-ref="uncompensated" g:min="40"><d:fcs-dimension d:name="FL3-H"/></g:dimension>
  </g:RectangleGate>
  <g:BooleanGate g:id="Both">
    <g:and><g:gateReference g:ref="Box"/><g:gateReference g:ref="Range" g:use-as-complement="true"/></g:and>
  </g:BooleanGate>
  <g:BooleanGate g:id="Either" g:parent_id="Early">
    <g:or><g:gateReference g:ref="Ellipse"/><g:gateReference g:ref="LowHigh"/></g:or>
  </g:BooleanGate>
  <g:BooleanGate g:id="Outside">
    <g:not><g:gateReference g:ref="Cells"/></g:not>
  </g:BooleanGate>
</g:Gating-ML>
