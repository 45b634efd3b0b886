<?xml version="1.0" encoding="UTF-8"?>

<net version="1.20" junctionCornerDetail="5" limitTurnSpeed="5.50" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="http://sumo.dlr.de/xsd/net_file.xsd">

    <location netOffset="-499699.30,-5538488.72" convBoundary="0.00,0.00,601.40,141.99" origBoundary="8.995804,49.998723,9.004196,50.000000" projParameter="+proj=utm +zone=32 +ellps=WGS84 +datum=WGS84 +units=m +no_defs"/>

    <type id="highway.primary" priority="12" numLanes="2" speed="27.78" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" oneway="0"/>
    <type id="highway.tertiary" priority="10" numLanes="1" speed="22.22" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" oneway="0"/>

    <edge id=":1_0" function="internal">
        <lane id=":1_0_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="27.78" length="14.40" shape="307.90,146.78 293.50,146.78"/>
        <lane id=":1_0_1" index="1" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="27.78" length="14.40" shape="307.90,143.58 293.50,143.58"/>
    </edge>
    <edge id=":1_2" function="internal">
        <lane id=":1_2_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="8.67" length="3.71" shape="307.90,143.58 304.26,142.87"/>
    </edge>
    <edge id=":1_8" function="internal">
        <lane id=":1_8_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="8.67" length="13.14" shape="304.26,142.87 304.05,142.83 301.30,140.58 299.65,136.83 299.10,131.58"/>
    </edge>
    <edge id=":1_3" function="internal">
        <lane id=":1_3_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="6.51" length="9.03" shape="302.30,131.58 302.65,134.03 303.70,135.78 305.45,136.83 307.90,137.18"/>
    </edge>
    <edge id=":1_4" function="internal">
        <lane id=":1_4_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="8.67" length="16.85" shape="302.30,131.58 301.75,136.83 300.10,140.58 297.35,142.83 293.50,143.58"/>
    </edge>
    <edge id=":1_5" function="internal">
        <lane id=":1_5_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="6.51" length="9.03" shape="293.50,137.18 295.95,136.83 297.70,135.78 298.75,134.03 299.10,131.58"/>
    </edge>
    <edge id=":1_6" function="internal">
        <lane id=":1_6_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="27.78" length="14.40" shape="293.50,137.18 307.90,137.18"/>
        <lane id=":1_6_1" index="1" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="27.78" length="14.40" shape="293.50,140.38 307.90,140.38"/>
    </edge>
    <edge id=":2_0" function="internal">
        <lane id=":2_0_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="3.65" length="4.67" shape="0.00,143.59 -1.20,142.79 -1.60,141.99 -1.20,141.19 -0.00,140.39"/>
    </edge>
    <edge id=":3_0" function="internal">
        <lane id=":3_0_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="3.65" length="4.67" shape="601.40,140.39 602.60,141.19 603.00,141.99 602.60,142.79 601.40,143.59"/>
    </edge>
    <edge id=":4_0" function="internal">
        <lane id=":4_0_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="22.22" length="12.34" shape="299.10,19.39 299.10,7.05"/>
    </edge>
    <edge id=":4_1" function="internal">
        <lane id=":4_1_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="22.22" length="12.35" shape="305.92,7.69 304.63,10.80 303.47,13.43 302.62,16.12 302.30,19.39"/>
    </edge>
    <edge id=":4_2" function="internal">
        <lane id=":4_2_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="7.04" length="20.80" shape="305.92,7.69 302.93,14.66 300.80,16.88 299.53,14.34 299.10,7.05"/>
    </edge>
    <edge id=":4_3" function="internal">
        <lane id=":4_3_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="22.22" length="12.34" shape="302.30,7.05 302.30,19.39"/>
    </edge>
    <edge id=":5_0" function="internal">
        <lane id=":5_0_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="3.65" length="1.44" shape="299.10,5.98 299.90,4.78"/>
    </edge>
    <edge id=":5_2" function="internal">
        <lane id=":5_2_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="3.65" length="3.23" shape="299.90,4.78 300.70,4.38 301.50,4.78 302.30,5.98"/>
    </edge>
    <edge id=":5_1" function="internal">
        <lane id=":5_1_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="5.93" length="5.95" shape="304.72,1.00 303.66,1.54 302.90,2.54 302.45,4.02 302.30,5.98"/>
    </edge>
    <edge id=":6_0" function="internal">
        <lane id=":6_0_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="7.32" length="8.58" shape="312.64,0.00 310.80,0.34 309.20,1.36 307.85,3.07 306.73,5.46"/>
    </edge>
    <edge id=":6_1" function="internal">
        <lane id=":6_1_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="22.22" length="7.82" shape="312.64,0.00 310.32,0.02 308.73,0.12 307.16,0.40 304.91,0.95"/>
    </edge>

    <edge id="-11#0" from="1" to="2" priority="12" type="highway.primary">
        <lane id="-11#0_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="27.78" length="293.50" shape="293.50,146.78 0.00,146.79"/>
        <lane id="-11#0_1" index="1" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="27.78" length="293.50" shape="293.50,143.58 0.00,143.59"/>
    </edge>
    <edge id="-11#1" from="3" to="1" priority="12" type="highway.primary">
        <lane id="-11#1_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="27.78" length="293.50" shape="601.40,146.79 307.90,146.78"/>
        <lane id="-11#1_1" index="1" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="27.78" length="293.50" shape="601.40,143.59 307.90,143.58"/>
    </edge>
    <edge id="-12" from="4" to="1" priority="10" type="highway.tertiary">
        <lane id="-12_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="22.22" length="112.19" shape="302.30,19.39 302.30,131.58"/>
    </edge>
    <edge id="-13" from="5" to="4" priority="10" type="highway.tertiary">
        <lane id="-13_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="22.22" length="1.07" shape="302.30,5.98 302.30,7.05"/>
    </edge>
    <edge id="11#0" from="2" to="1" priority="12" type="highway.primary">
        <lane id="11#0_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="27.78" length="293.50" shape="-0.00,137.19 293.50,137.18"/>
        <lane id="11#0_1" index="1" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="27.78" length="293.50" shape="-0.00,140.39 293.50,140.38"/>
    </edge>
    <edge id="11#1" from="1" to="3" priority="12" type="highway.primary">
        <lane id="11#1_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="27.78" length="293.50" shape="307.90,137.18 601.40,137.19"/>
        <lane id="11#1_1" index="1" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="27.78" length="293.50" shape="307.90,140.38 601.40,140.39"/>
    </edge>
    <edge id="12" from="1" to="4" priority="10" type="highway.tertiary">
        <lane id="12_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="22.22" length="112.19" shape="299.10,131.58 299.10,19.39"/>
    </edge>
    <edge id="13" from="4" to="5" priority="10" type="highway.tertiary">
        <lane id="13_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="22.22" length="1.07" shape="299.10,7.05 299.10,5.98"/>
    </edge>
    <edge id="14" from="6" to="4" priority="10" type="highway.tertiary" spreadType="center">
        <lane id="14_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="22.22" length="2.37" shape="306.73,5.46 305.92,7.69"/>
    </edge>
    <edge id="15" from="6" to="5" priority="10" type="highway.tertiary" spreadType="center">
        <lane id="15_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="22.22" length="0.20" shape="304.91,0.95 304.72,1.00"/>
    </edge>
    <edge id="16" from="7" to="6" priority="10" type="highway.tertiary" spreadType="center">
        <lane id="16_0" index="0" disallow="tram rail_urban rail rail_electric rail_fast ship container cable_car subway aircraft wheelchair scooter drone" speed="22.22" length="96.32" shape="408.96,0.00 312.64,0.00"/>
    </edge>

    <tlLogic id="1" type="static" programID="0" offset="0">
        <phase duration="39" state="GGgrrGGG"/>
        <phase duration="6"  state="yyyrrGyy"/>
        <phase duration="39" state="rrrGGGrr"/>
        <phase duration="6"  state="rrryyGrr"/>
    </tlLogic>

    <junction id="1" type="traffic_light" x="300.70" y="141.98" incLanes="-11#1_0 -11#1_1 -12_0 11#0_0 11#0_1" intLanes=":1_0_0 :1_0_1 :1_8_0 :1_3_0 :1_4_0 :1_5_0 :1_6_0 :1_6_1" shape="307.90,148.38 307.90,135.58 305.68,135.14 304.90,134.58 304.34,133.80 304.01,132.80 303.90,131.58 297.50,131.58 297.06,133.80 296.50,134.58 295.72,135.14 294.72,135.47 293.50,135.58 293.50,148.38">
        <request index="0" response="00000000" foes="00010000" cont="0"/>
        <request index="1" response="00000000" foes="00010000" cont="0"/>
        <request index="2" response="11100000" foes="11110000" cont="1"/>
        <request index="3" response="11000000" foes="11000000" cont="0"/>
        <request index="4" response="11000111" foes="11000111" cont="0"/>
        <request index="5" response="00000000" foes="00000100" cont="0"/>
        <request index="6" response="00000000" foes="00011100" cont="0"/>
        <request index="7" response="00000000" foes="00011100" cont="0"/>
    </junction>
    <junction id="2" type="priority" x="0.00" y="141.99" incLanes="-11#0_0 -11#0_1" intLanes=":2_0_0" shape="0.00,141.99 0.00,148.39 0.00,141.99">
        <request index="0" response="0" foes="0" cont="0"/>
    </junction>
    <junction id="3" type="priority" x="601.40" y="141.99" incLanes="11#1_0 11#1_1" intLanes=":3_0_0" shape="601.40,141.99 601.40,135.59 601.40,141.99">
        <request index="0" response="0" foes="0" cont="0"/>
    </junction>
    <junction id="4" type="priority" x="300.70" y="22.00" incLanes="12_0 14_0 -13_0" intLanes=":4_0_0 :4_1_0 :4_2_0 :4_3_0" shape="297.50,19.39 303.90,19.39 304.02,16.92 304.37,15.12 304.91,13.68 305.62,12.27 306.46,10.57 307.42,8.24 304.41,7.14 303.90,7.05 297.50,7.05">
        <request index="0" response="0000" foes="0100" cont="0"/>
        <request index="1" response="1000" foes="1000" cont="0"/>
        <request index="2" response="1001" foes="1001" cont="0"/>
        <request index="3" response="0000" foes="0110" cont="0"/>
    </junction>
    <junction id="5" type="priority" x="300.70" y="2.00" incLanes="13_0 15_0" intLanes=":5_2_0 :5_1_0" shape="297.50,5.98 303.90,5.98 304.24,4.16 304.66,3.44 305.25,2.86 306.01,2.41 306.93,2.09 306.16,-1.01 303.51,-0.22 301.35,0.73 299.66,1.82 298.46,3.05 297.74,4.44">
        <request index="0" response="10" foes="10" cont="1"/>
        <request index="1" response="00" foes="01" cont="0"/>
    </junction>
    <junction id="6" type="priority" x="308.72" y="0.00" incLanes="16_0" intLanes=":6_0_0 :6_1_0" shape="312.64,1.60 312.64,-1.60 310.50,-1.58 308.91,-1.49 307.61,-1.33 306.32,-1.06 304.78,-0.68 302.70,-0.15 303.47,2.96 304.87,2.87 305.27,3.11 305.46,3.53 305.44,4.13 305.23,4.91 308.23,6.01 309.44,3.56 310.14,2.70 310.91,2.09 311.74,1.72">
        <request index="0" response="00" foes="00" cont="0"/>
        <request index="1" response="00" foes="00" cont="0"/>
    </junction>
    <junction id="7" type="dead_end" x="408.96" y="0.00" incLanes="" intLanes="" shape="408.96,-1.60 408.96,1.60"/>

    <junction id=":1_8_0" type="internal" x="304.26" y="142.87" incLanes=":1_2_0 11#0_0 11#0_1" intLanes=":1_4_0 :1_5_0 :1_6_0 :1_6_1"/>
    <junction id=":5_2_0" type="internal" x="299.90" y="4.78" incLanes=":5_0_0 15_0" intLanes=":5_1_0"/>

    <connection from="-11#0" to="11#0" fromLane="1" toLane="1" via=":2_0_0" dir="t" state="M"/>
    <connection from="-11#1" to="-11#0" fromLane="0" toLane="0" via=":1_0_0" tl="1" linkIndex="0" dir="s" state="O"/>
    <connection from="-11#1" to="-11#0" fromLane="1" toLane="1" via=":1_0_1" tl="1" linkIndex="1" dir="s" state="O"/>
    <connection from="-11#1" to="12" fromLane="1" toLane="0" via=":1_2_0" tl="1" linkIndex="2" dir="l" state="o"/>
    <connection from="-12" to="11#1" fromLane="0" toLane="0" via=":1_3_0" tl="1" linkIndex="3" dir="r" state="o"/>
    <connection from="-12" to="-11#0" fromLane="0" toLane="1" via=":1_4_0" tl="1" linkIndex="4" dir="l" state="o"/>
    <connection from="-13" to="-12" fromLane="0" toLane="0" via=":4_3_0" dir="s" state="M"/>
    <connection from="11#0" to="12" fromLane="0" toLane="0" via=":1_5_0" tl="1" linkIndex="5" dir="r" state="O"/>
    <connection from="11#0" to="11#1" fromLane="0" toLane="0" via=":1_6_0" tl="1" linkIndex="6" dir="s" state="O"/>
    <connection from="11#0" to="11#1" fromLane="1" toLane="1" via=":1_6_1" tl="1" linkIndex="7" dir="s" state="O"/>
    <connection from="11#1" to="-11#1" fromLane="1" toLane="1" via=":3_0_0" dir="t" state="M"/>
    <connection from="12" to="13" fromLane="0" toLane="0" via=":4_0_0" dir="s" state="M"/>
    <connection from="13" to="-13" fromLane="0" toLane="0" via=":5_0_0" dir="t" state="m"/>
    <connection from="14" to="-12" fromLane="0" toLane="0" via=":4_1_0" dir="s" state="m"/>
    <connection from="14" to="13" fromLane="0" toLane="0" via=":4_2_0" dir="l" state="m"/>
    <connection from="15" to="-13" fromLane="0" toLane="0" via=":5_1_0" dir="r" state="M"/>
    <connection from="16" to="14" fromLane="0" toLane="0" via=":6_0_0" dir="r" state="M"/>
    <connection from="16" to="15" fromLane="0" toLane="0" via=":6_1_0" dir="s" state="M"/>

    <connection from=":1_0" to="-11#0" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":1_0" to="-11#0" fromLane="1" toLane="1" dir="s" state="M"/>
    <connection from=":1_2" to="12" fromLane="0" toLane="0" via=":1_8_0" dir="l" state="m"/>
    <connection from=":1_8" to="12" fromLane="0" toLane="0" dir="l" state="M"/>
    <connection from=":1_3" to="11#1" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":1_4" to="-11#0" fromLane="0" toLane="1" dir="l" state="M"/>
    <connection from=":1_5" to="12" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":1_6" to="11#1" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":1_6" to="11#1" fromLane="1" toLane="1" dir="s" state="M"/>
    <connection from=":2_0" to="11#0" fromLane="0" toLane="1" dir="t" state="M"/>
    <connection from=":3_0" to="-11#1" fromLane="0" toLane="1" dir="t" state="M"/>
    <connection from=":4_0" to="13" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":4_1" to="-12" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":4_2" to="13" fromLane="0" toLane="0" dir="l" state="M"/>
    <connection from=":4_3" to="-12" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":5_0" to="-13" fromLane="0" toLane="0" via=":5_2_0" dir="t" state="m"/>
    <connection from=":5_2" to="-13" fromLane="0" toLane="0" dir="t" state="M"/>
    <connection from=":5_1" to="-13" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":6_0" to="14" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":6_1" to="15" fromLane="0" toLane="0" dir="s" state="M"/>

</net>
